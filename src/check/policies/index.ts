export type { Tools } from './inputs.ts';
export { monitor } from './monitor.ts';
export type { CallArguments, Monitor, MonitorDefinition, MonitorEvent, MonitorFacts } from './monitor.ts';
export type { Observation, Stepped } from './monitor.ts';
export { approvedFirst, atMost, neverAfter, precededBy, totalAtMost, type PolicyOptions } from './ready-made.ts';
