import { z } from 'zod';

/** The tool's parameters, for the contenders that validate with Zod. */
export const parameters = z.object({ id: z.number(), text: z.string() });
