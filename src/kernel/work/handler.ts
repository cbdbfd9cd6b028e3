// The shape of the function that does one kind of work.

import type { Work } from '../../../machines/effects.ts';
import type { RunEvent } from '../../../machines/run-context.ts';
import type { ToolEvent } from '../../../machines/tool.ts';
import type { Run } from '../run/run.ts';

/** Undefined when the run was cancelled meanwhile, and nothing waits for the answer. */
export type Answer = RunEvent | ToolEvent | undefined;

export type Handler<T extends Work['type']> = (run: Run, work: Extract<Work, { type: T }>) => Promise<Answer>;
