// Who drives a stored conversation's run. Any process may add input and decisions; only the one with the lease may
// call the model and the tools. Each handle has one of these charts.

import { assign, emit, setup } from 'xstate';

/** What a handle has to see through: input, or a decision or an abort that it stored, or a `continue()` that waits. */
export type Duty = 'none' | 'input' | 'decision' | 'caller';

/** What the handle finds when it looks at the log, and at its own run. */
export interface OwnershipFacts {
  duty: Duty;
  runIsOpen: boolean;
  /** The store answers, and no other process has a lease. */
  isFree: boolean;
  /** The open run could do nothing here but wait for a person. */
  waitsForPerson: boolean;
  holdsLease: boolean;
  /** A quarter of the lease has gone by. */
  leaseIsAging: boolean;
  /** The run here is suspended, and none of its tools is running. */
  isAtRest: boolean;
}

export type OwnershipEvent =
  | ({ type: 'looked' } & OwnershipFacts)
  | { type: 'duty.added' | 'claim.lost' | 'claim.failed' | 'left' | 'closed' }
  /** `run.ended`: as the log says. `run.released` and `run.failed`: the log may still have it open. */
  | { type: 'run.began' | 'run.ended' | 'run.released' | 'run.failed' }
  /** Another process has written a step of the run that is open here. */
  | { type: 'overtaken' };

export type OwnershipEffect = {
  type: 'wake' | 'claim' | 'renewLease' | 'releaseLease' | 'failRun' | 'releaseRun' | 'leave';
};

/** A run whose records the store keeps refusing would otherwise be resumed, and paid for, without end. */
const MAX_FAILURES = 3;

interface Facts {
  context: { failures: number };
  event: OwnershipEvent;
}

const found = ({ event }: Facts): Partial<OwnershipFacts> => (event.type === 'looked' ? event : {});
const mayAct = (facts: Facts): boolean =>
  found(facts).isFree === true && found(facts).duty !== 'none' && facts.context.failures < MAX_FAILURES;
const shouldTakeOver = (facts: Facts): boolean => {
  const { runIsOpen, waitsForPerson, duty } = found(facts);
  return mayAct(facts) && runIsOpen === true && (duty === 'caller' || !waitsForPerson);
};

const whenRunIsGone = {
  'run.ended': 'following',
  'run.released': 'leaving',
  'run.failed': { target: 'leaving', actions: 'countFailure' },
} as const;

export const ownershipMachine = setup({
  types: { context: {} as Facts['context'], events: {} as OwnershipEvent, emitted: {} as OwnershipEffect },
  guards: {
    shouldTakeOver,
    shouldWake: (facts) => mayAct(facts) && !found(facts).runIsOpen && found(facts).duty === 'input',
    isAtRest: (facts) => found(facts).isAtRest === true,
    leaseIsAging: (facts) => found(facts).leaseIsAging === true,
    holdsIdleLease: (facts) => found(facts).holdsLease === true && found(facts).isAtRest === true,
    holdsLease: (facts) => found(facts).holdsLease === true,
  },
  actions: {
    countFailure: assign({ failures: ({ context }) => context.failures + 1 }),
    forgetFailures: assign({ failures: 0 }),
    wake: emit({ type: 'wake' }),
    claim: emit({ type: 'claim' }),
    renewLease: emit({ type: 'renewLease' }),
    releaseLease: emit({ type: 'releaseLease' }),
    failRun: emit({ type: 'failRun' }),
    releaseRun: emit({ type: 'releaseRun' }),
    leave: emit({ type: 'leave' }),
  },
}).createMachine({
  id: 'ownership',
  context: { failures: 0 },
  initial: 'following',
  on: { 'duty.added': { actions: 'forgetFailures' }, 'run.began': '.driving', closed: '.closed' },
  states: {
    following: {
      description: 'No run is open here. Act on what was given here as soon as nobody else does.',
      on: {
        looked: [
          { guard: 'shouldTakeOver', target: 'claiming' },
          { guard: 'shouldWake', actions: 'wake' },
          // A claim that was given up has arrived after all.
          { guard: 'holdsLease', target: 'leaving' },
        ],
      },
    },
    claiming: {
      description: 'Ask the store for the lease on the open run. Only one process gets it.',
      entry: 'claim',
      on: { 'claim.lost': 'following', 'claim.failed': { target: 'following', actions: 'countFailure' } },
    },
    driving: {
      description: 'The run is open here, under a lease that has to be renewed.',
      on: {
        looked: [
          { guard: 'isAtRest', target: 'resting' },
          { guard: 'leaseIsAging', actions: 'renewLease' },
        ],
        overtaken: { actions: 'failRun' },
        ...whenRunIsGone,
      },
    },
    resting: {
      description: 'The run is open here and waits for a person. It holds no lease, so any process may take it.',
      entry: 'releaseLease',
      on: {
        looked: [
          { guard: 'holdsIdleLease', actions: 'releaseLease' },
          { guard: 'holdsLease', target: 'driving' },
        ],
        overtaken: { actions: 'releaseRun' },
        ...whenRunIsGone,
      },
    },
    leaving: {
      description: 'The run was let go of. Note which of its tools may still be running, and give the lease up.',
      entry: 'leave',
      on: { left: 'following' },
    },
    closed: { type: 'final', description: 'The handle does nothing more.' },
  },
});
