export type { Bounds } from './bounds.ts';
export type { BudgetOptions } from './budget.ts';
export { check, type CheckOptions } from './check.ts';
export type { Example, Replayed, ReplayOptions } from './example.ts';
export type { Verdict } from './judge.ts';
export { alwaysStops, approvedFirst, canEnd, invariant, neverEnds, neverRuns, stopsWithin } from './properties.ts';
export type { EndReason, Property, StateView } from './properties.ts';
export type { PropertyResult, Report } from './report.ts';
export type { CheckedOptions, ExampleCall } from './subject.ts';
