// What a block gets for `loopchart/check`: the same, but a slow machine changes no verdict.

import { check as checkInTime } from '../../src/check/index.ts';
import { PATIENT } from '../check/cast.ts';

export * from '../../src/check/index.ts';

export const check: typeof checkInTime = (options, given = {}) =>
  checkInTime(options, { ...given, budget: { ...PATIENT, ...given.budget } });
