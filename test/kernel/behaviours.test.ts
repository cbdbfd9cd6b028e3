import { Agent } from 'loopchart';
import { describe } from 'vitest';
import { behaviours } from '../support/behaviours.ts';

describe('an Agent', () => {
  behaviours(async (options) => new Agent(options));
});

describe('an Agent that waits for each commit', () => {
  behaviours(async (options) => new Agent({ ...options, commit: () => new Promise((done) => setImmediate(done)) }));
});
