// For tests that need no network: a model that follows a script, and a recording as a regression test.

export { replay, type Recording, type Replayed, type ReplayOptions } from './replay/index.ts';
export * from './scripted-model.ts';
