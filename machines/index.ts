export { agentMachine, type AgentChartContext, type AgentChartEvent, type Queues } from './agent.ts';
export type * from './calls.ts';
export { supplyEffects, type Control, type Effect, type Host, type TimerEffect, type Work } from './effects.ts';
export { ownershipMachine, type OwnershipEffect, type OwnershipEvent } from './ownership.ts';
export type * from './run-context.ts';
export { ticketsIn, type Tickets } from './tickets.ts';
export { runMachine } from './run.ts';
export * from './tool.ts';
