// The verbs as data, for whatever passes calls on by name.

import type { AgentHandle } from '../handle.ts';

/** What a handle has besides its verbs: ways to watch it, which take or give functions. */
type Watching = 'state' | 'subscribe' | 'events' | 'onChange' | 'onNested' | 'onClose';

export type Verb = Exclude<keyof AgentHandle, Watching>;

/** The names of each verb's parameters, in order. A verb that is missing here does not compile. */
export const VERBS = {
  prompt: ['input', 'options'],
  continue: ['options'],
  steer: ['input', 'options'],
  followUp: ['input', 'options'],
  unqueue: ['id'],
  abort: [],
  stop: [],
  approve: ['approvalId', 'options'],
  deny: ['approvalId', 'reason', 'options'],
  respond: ['toolCallId', 'value', 'options'],
  abortCall: ['toolCallId'],
  waitForIdle: [],
  reset: [],
  send: ['event'],
  note: ['key', 'value'],
  rewind: ['messageId'],
  switchTo: ['messageId'],
  regenerate: ['options'],
  branches: [],
  allMessages: [],
  fork: ['options'],
  compact: ['options'],
} as const satisfies Record<Verb, readonly string[]>;
