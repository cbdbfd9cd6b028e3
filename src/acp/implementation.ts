// How loopchart introduces itself to editors and to MCP servers.

import { createRequire } from 'node:module';

const { name, version } = createRequire(import.meta.url)('loopchart/package.json') as { name: string; version: string };

export const IMPLEMENTATION = { name, version };
