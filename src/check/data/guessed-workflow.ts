// The workflow that the kernel has while the graph is built. It has no rules: it gives each answer that the real one could.

import type { WorkflowState } from '../../kernel/workflow/types.ts';
import { NOT_OFFERED, type Move, type RequestSetup, type Workflow } from '../../kernel/workflow/workflow.ts';
import { listensTo, mayEnd, mayFailRequest } from '../subject/workflow-traits.ts';
import type { WorkflowEffect } from './notes.ts';

export interface WorkflowGuesser {
  /** The first option is what a workflow without rules would do. */
  pick<T>(options: readonly T[]): T;
  offers(): boolean;
  tried(call: number, allowed: boolean): void;
  requested(throws: boolean): void;
}

const OPEN: WorkflowState = { value: 'open', context: {} };
const ENDED: WorkflowState = { value: 'ended', context: {} };
const AS_CONFIGURED: RequestSetup = { tools: undefined, systemPrompts: [], model: undefined, thinkingLevel: undefined };

function moveFor(state: WorkflowState, effect: WorkflowEffect): Move {
  if (effect === 'throws') throw new Error('A guard or an action threw.');
  return { state: effect === 'ends' ? ENDED : state, transitions: [], values: [] };
}

export function guessedWorkflow(real: Workflow, guesser: WorkflowGuesser): Workflow {
  const endings: WorkflowEffect[] = mayEnd(real) ? ['none', 'ends'] : ['none'];
  const effectsOf = (kind: 'user' | 'result' | 'failure'): WorkflowEffect[] =>
    listensTo(real, kind) ? [...endings, 'throws'] : ['none'];
  const effects = { user: effectsOf('user'), result: effectsOf('result'), failure: effectsOf('failure') };
  const failsRequests = mayFailRequest(real);
  return {
    machine: real.machine,
    checkTools() {},
    initial: () => OPEN,
    view: (state) => state,
    isFinal: (state) => state === ENDED,
    offers: () => guesser.offers(),
    request() {
      const throws = failsRequests && guesser.pick([false, true]);
      if (failsRequests) guesser.requested(throws);
      if (throws) throw new Error('A system prompt could not be made.');
      return AS_CONFIGURED;
    },
    call(state, { call, phase }) {
      const allowed = guesser.pick([true, false]);
      if (phase === 'preflight') guesser.tried(call, allowed);
      if (!allowed) return NOT_OFFERED;
      return moveFor(state, phase === 'start' ? guesser.pick(endings) : 'none');
    },
    send(state, { type }) {
      const options = effects[type.split('.')[0] as keyof typeof effects] as WorkflowEffect[] | undefined;
      return moveFor(state, options ? guesser.pick(options) : 'ends');
    },
  };
}
