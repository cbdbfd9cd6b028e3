// A server's schema as a tool's parameters.

import type { Tool as McpTool } from '@modelcontextprotocol/sdk/types.js';
import { isObject } from '../kernel/json.ts';
import { compileSchema } from '../kernel/schema/schema.ts';

function isUsable(schema: object): boolean {
  try {
    compileSchema(schema, 'A schema');
    return true;
  } catch {
    return false;
  }
}

/** An object under such a key is a parameter of that name, and stays. */
const without = (schema: object, drops: (key: string, value: unknown) => boolean): object =>
  JSON.parse(
    JSON.stringify(schema, (key, value: unknown) => (!isObject(value) && drops(key, value) ? undefined : value)),
  ) as object;

/**
 * The user cannot mend a server's schema, and the server checks the arguments itself. So a keyword that cannot be read
 * here, such as a pattern in Python's dialect, is left out, and does not cost the user every tool of that server.
 */
export function parametersOf({ inputSchema }: McpTool): object {
  // OpenAI refuses an object schema that has no "properties".
  const whole = { properties: {}, ...inputSchema };
  if (isUsable(whole)) return whole;
  const readable = without(
    whole,
    (key, value) => ['pattern', 'type', 'required'].includes(key) && !isUsable({ [key]: value }),
  );
  return isUsable(readable) ? readable : without(readable, (key) => key === '$ref');
}
