import { describe } from 'vitest';
import { behaviours } from '../support/behaviours.ts';
import { start } from './temporal/services.ts';

describe('a conversation on Temporal', () => {
  behaviours(async (options) => {
    let changes;
    // Models and tools live on the worker, and so does `configure`. A worker reports what a failing hook threw.
    const { agent } = await start({ onError() {}, ...options, configure: () => changes });
    return Object.assign(agent, { configure: (given) => void (changes = given) });
  });
});
