export type { Bounds } from './subject/bounds.ts';
export type { BudgetOptions } from './explore/budget.ts';
export { check, type CheckOptions } from './check.ts';
export type { Example, Replayed, ReplayOptions } from './replay/example.ts';
export type { Verdict } from './verdicts/judge.ts';
export { alwaysStops, approvedFirst, canEnd, invariant, neverEnds, neverRuns, stopsWithin } from './properties.ts';
export type { EndReason, Property, StateView } from './properties.ts';
export type { PropertyResult, Report } from './verdicts/report.ts';
export type { CheckedOptions, ExampleCall } from './subject/subject.ts';
