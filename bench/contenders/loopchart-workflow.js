// loopchart under a workflow that guards and counts every call and hears every result.

import { assign, createMachine } from 'xstate';
import { TOOL } from '../harness/workloads.js';
import { connect as connectPlain } from './loopchart.js';

const count = (field) => assign({ [field]: ({ context }) => context[field] + 1 });
const workflow = createMachine({
  context: { calls: 0, results: 0 },
  initial: 'waiting',
  states: {
    waiting: { on: { 'user.message': 'working' } },
    working: {
      on: {
        [`call.${TOOL.name}`]: { guard: ({ context }) => context.calls < 1e9, actions: count('calls') },
        [`result.${TOOL.name}`]: { actions: count('results') },
      },
    },
  },
});

export const connect = (options) => connectPlain({ ...options, workflow });
