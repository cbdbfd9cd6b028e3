// Tools and bounds that the checker's tests share.

import { tool } from 'loopchart';
import { check } from 'loopchart/check';
import { z } from 'zod';

export const neverCalled = (): never => {
  throw new Error('The checker must never call this.');
};

export const toolNamed = (name: string, more = {}) =>
  tool({ name, description: name, parameters: z.object({ path: z.string() }), execute: neverCalled, ...more });

export const withoutExecute = (name: string, more = {}) =>
  tool({ name, description: name, parameters: z.object({ path: z.string() }), ...more });

export const read = toolNamed('read');
export const deploy = toolNamed('deploy', { needsApproval: true });

export const callsOf = (tools) => tools.map(({ name }) => ({ name, arguments: { path: 'a' } }));

/** The least that is still an agent. Each test widens what it is about. */
export const NARROW = {
  callsPerReply: 1,
  replies: ['text', 'calls'],
  tools: ['succeed'],
  tokens: [10],
  prompts: 1,
  steering: 0,
  followUps: 0,
  stops: 0,
  aborts: 0,
};

/** The clock is kept out of it, so that a busy machine changes no verdict. */
export const PATIENT = { ms: 3_600_000 };

export const checkNarrowly = (options, properties, bounds = {}, more: Parameters<typeof check>[1] = {}) =>
  check(options, {
    calls: callsOf(options.tools ?? []),
    properties,
    bounds: { ...NARROW, ...bounds },
    ...more,
    budget: { ...PATIENT, ...more.budget },
  });

export const verdictsOf = (report) => report.properties.map(({ verdict }) => verdict);
