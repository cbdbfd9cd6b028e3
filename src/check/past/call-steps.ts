// What one note of the graph's does to a memory, for each call that it may be about. Calls that have the same effect
// stay together, so a search tells two calls apart only from the moment at which something does.

import type { ApplicationEvent } from '../../kernel/workflow/types.ts';
import type { CallGroups } from '../data/groups.ts';
import type { CallNote, Note } from '../data/notes.ts';
import type { OutcomeProfile, Profile } from '../data/profiles.ts';
import { CAUSES } from '../hooks/samples.ts';
import { INPUT_TEXT, type ToolOutcome } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import { wordsOf, type HeardEvent } from '../watch/call-events.ts';
import type { Candidates, Memories, Memory, Parts, Remembered } from './memories.ts';
import type { ObserverInput, ObserverStates } from './observers.ts';
import type { Precision } from './precision.ts';
import type { WorkflowInput, WorkflowOutcome, WorkflowStates } from './workflow-states.ts';

/** A choice that the graph left open. */
export type Binding =
  /** `outcomes` has what each of the candidates returns, in their order, and `edited` what they were before an edit. */
  | {
      call: number;
      candidates: Candidates;
      outcomes?: readonly ToolOutcome[] | undefined;
      edited?: readonly Profile[] | undefined;
    }
  | { text: string | undefined }
  | { event: ApplicationEvent }
  | { childCall: string };

export interface Split {
  readonly memory: Memory;
  readonly candidates: Candidates;
  readonly outcomes?: readonly ToolOutcome[] | undefined;
  readonly edited?: readonly Profile[];
}

export interface CallSetup {
  subject: Subject;
  groups: CallGroups;
  precision: Precision;
  memories: Memories;
  /** Undefined unless they are remembered. */
  workflow: WorkflowStates | undefined;
  observer: ObserverStates | undefined;
  /** A step that reads a made-up result is not taken. */
  avoidsSamples: boolean;
  onWorkflowStep?: ((outcome: WorkflowOutcome) => void) | undefined;
}

interface Inputs {
  workflow: WorkflowInput | undefined;
  observer: ObserverInput | undefined;
}

/** The key of `asked` that counts all calls. */
const ANY_CALL = -1;

export function partsFor(note: Note): Parts {
  switch (note.type) {
    case 'guard':
    case 'count':
      return { repeats: true };
    case 'offer':
    case 'try':
    case 'take':
      return { workflow: true };
    case 'edit':
      return {};
    case 'start':
    case 'execute':
      return { observer: true };
    case 'answer':
      return { observer: !note.isError, repeats: note.guard !== undefined };
    default:
      return { workflow: true, observer: true };
  }
}

export const isEditOf = (edit: Profile, call: Profile): boolean =>
  edit.name === call.name && edit.signature !== call.signature;

export class CallSteps {
  /** What was read that is only a sample. A proof may not rest on it. */
  readonly doubts = new Set<string>();
  /** The tools whose repeats have changed a memory, without being known to be repeats of anything. */
  readonly guessedRepeats = new Set<string>();
  readonly #setup: CallSetup;
  readonly #inputs = new Map<string, Map<unknown, Inputs>>();

  constructor(setup: CallSetup) {
    this.#setup = setup;
  }

  /** `endings` are those that the agent which the call runs can have here, if that is followed. */
  split(from: Memory, candidates: Candidates, note: CallNote, endings?: readonly string[]): Split[] {
    const { memories, groups } = this.#setup;
    if (note.type === 'edit') return this.#edit(from, candidates, note.into);
    const found: { memory: Memory; members: Profile[]; outcomes: ToolOutcome[] }[] = [];
    function add(to: Remembered | undefined, member: Profile, outcome?: ToolOutcome): void {
      if (!to) return;
      const memory = to === from ? from : memories.memory(to);
      let same = found.find((one) => one.memory === memory);
      if (!same) {
        same = { memory, members: [], outcomes: [] };
        found.push(same);
      }
      if (same.members.at(-1) === member) return;
      same.members.push(member);
      if (outcome) same.outcomes.push(outcome);
    }
    for (const member of candidates.members) {
      if (note.type !== 'outcome') {
        add(this.#afterNote(from, member, note), member);
        continue;
      }
      for (const profile of member.outcomes) {
        const { outcome } = profile;
        if (outcome.is !== 'return' || groups.kindOf(outcome) !== note.kind) continue;
        if (endings && outcome.childEnds && !endings.includes(outcome.childEnds)) continue;
        add(this.#afterOutcome(from, member, profile, note), member, outcome);
      }
    }
    return found.map(({ memory, members, outcomes }) => ({
      memory,
      candidates: members.length === candidates.members.length ? candidates : memories.candidates(members),
      outcomes: note.type === 'outcome' ? outcomes : undefined,
    }));
  }

  #edit(memory: Memory, { members: edited }: Candidates, into: number): Split[] {
    const { memories, groups } = this.#setup;
    const members = groups.all[into]?.members.filter((edit) => edited.some((call) => isEditOf(edit, call))) ?? [];
    return members.length > 0 ? [{ memory, candidates: memories.candidates(members), edited }] : [];
  }

  /** Undefined if the note cannot be about this call. */
  #afterNote(
    from: Memory,
    member: Profile,
    note: Exclude<CallNote, { type: 'outcome' | 'edit' }>,
  ): Remembered | undefined {
    const { workflow, precision } = this.#setup;
    const { name, args, signature } = member;
    switch (note.type) {
      case 'guard':
        return !precision.guarded.has(name) || from.repeats.guards.includes(signature) === note.exists
          ? from
          : undefined;
      case 'offer':
        return from.workflow && workflow?.workflow.offers(from.workflow.state, name) !== note.allowed
          ? undefined
          : from;
      case 'try':
      case 'take': {
        const input = this.#inputsOf('take', member, () => [{ type: `call.${name}`, args: member.liveArgs }]).workflow;
        if (!input || !workflow || !from.workflow) return from;
        const outcome = workflow.after(from.workflow, input);
        const isRefused = outcome.effect === 'refuses';
        if (note.type === 'take' ? outcome.effect !== note.effect : isRefused === note.allowed) return undefined;
        if (isRefused || note.type === 'take') this.#setup.onWorkflowStep?.(outcome);
        return note.type === 'try' || outcome.to === from.workflow ? from : { ...from, workflow: outcome.to };
      }
      case 'start': {
        const { approved } = note;
        return this.#hear(from, `start ${approved}`, member, { type: 'call', name, args, approved });
      }
      case 'execute':
        return this.#hear(from, 'execute', member, { type: 'execute', name, args });
      case 'answer': {
        const heard = note.isError ? from : this.#hear(from, 'succeed', member, { type: 'succeed', name, args });
        return heard && note.guard && precision.guarded.has(name)
          ? this.#withGuard(heard, signature, note.guard)
          : heard;
      }
      case 'count':
        return this.#count(from, member, note.tooOften);
    }
  }

  #afterOutcome(from: Memory, member: Profile, profile: OutcomeProfile, note: CallNote & { type: 'outcome' }) {
    const { name, args, liveArgs } = member;
    const { result, sample } = profile;
    const inputs = this.#inputsOf(note.event, profile, () =>
      note.event === 'result'
        ? [{ type: `result.${name}`, args: liveArgs, result }, { type: 'result', name, args, result }, sample]
        : [
            { type: `failure.${name}`, args: liveArgs },
            { type: 'failure', name, args },
          ],
    );
    const to = this.#take(from, inputs, note.effect);
    if (to && to !== from && note.isRepeat && !this.#setup.precision.guarded.has(name)) this.guessedRepeats.add(name);
    return to;
  }

  /** The memories after a note that is about no call. */
  afterOther(from: Memory, note: Exclude<Note, CallNote>): { memory: Memory; binding?: Binding }[] {
    const { subject, memories, workflow } = this.#setup;
    switch (note.type) {
      case 'request':
        return from.workflow && workflow?.failsRequest(from.workflow) !== note.throws ? [] : [{ memory: from }];
      case 'endRun':
        return [{ memory: memories.memory({ ...from, repeats: memories.repeats(from.repeats.guards, {}) }) }];
      case 'endWorkflow':
        return this.afterEvents(from, 'ends');
      case 'user': {
        const { source } = note;
        const usual = source === 'prompt' || source === 'laterPrompt' ? wordsOf(subject.prompt) : INPUT_TEXT[source];
        const others = source === 'prompt' && subject.isPromptGiven ? [] : subject.userTexts;
        const sample = subject.userTexts.length > 0 ? undefined : CAUSES.userTexts;
        const found = new Map<Memory, string | undefined>();
        for (const given of [undefined, ...others]) {
          const text = given ?? usual;
          const inputs = this.#inputsOf('user', text, () => [
            { type: 'user.message', text },
            { type: 'user', text },
            sample,
          ]);
          const to = this.#take(from, inputs, note.effect);
          if (to && !found.has(memories.memory(to))) found.set(memories.memory(to), given);
        }
        return Array.from(found, ([memory, text]) => ({ memory, binding: { text } }));
      }
    }
  }

  /** The memories after each of the application's events that has this effect. One that throws changes nothing. */
  afterEvents(from: Memory, effect: 'none' | 'ends'): { memory: Memory; binding: Binding }[] {
    return this.#setup.subject.events.flatMap((event) => {
      const to = this.#take(
        from,
        this.#inputsOf('event', event, () => [event]),
        effect,
      );
      return to && to !== from ? { memory: this.#setup.memories.memory(to), binding: { event } } : [];
    });
  }

  /** The memory after events of a nested agent's, which its parent's workflow does not see. */
  afterHeard(from: Memory, heard: readonly ObserverInput[]): Memory | undefined {
    let now: Remembered | undefined = from;
    for (const observer of heard) now &&= this.#take(now, { workflow: undefined, observer }, 'none');
    return now && this.#setup.memories.memory(now);
  }

  #hear(from: Remembered, kind: string, member: Profile, event: HeardEvent): Remembered | undefined {
    return this.#take(
      from,
      this.#inputsOf(kind, member, () => [undefined, event]),
      'none',
    );
  }

  /** Undefined unless the workflow has the effect that the graph guessed. */
  #take(from: Remembered, inputs: Inputs, effect: WorkflowOutcome['effect']): Remembered | undefined {
    const { workflow, observer, avoidsSamples, onWorkflowStep } = this.#setup;
    const moved = inputs.workflow && from.workflow && workflow?.after(from.workflow, inputs.workflow);
    if (moved?.doubt) this.doubts.add(moved.doubt);
    if (moved?.doubt && avoidsSamples && inputs.workflow?.sample?.field === 'result') return undefined;
    if (moved && moved.effect !== effect) return undefined;
    if (moved) onWorkflowStep?.(moved);
    const heard = inputs.observer && from.observer && observer?.after(from.observer, inputs.observer);
    if (heard?.doubt) this.doubts.add(heard.doubt);
    // What a monitor makes of a made-up result breaks no rule either.
    if (heard?.doubt && inputs.observer?.event.type === 'result') return undefined;
    const to = { workflow: moved?.to ?? from.workflow, observer: heard?.to ?? from.observer, repeats: from.repeats };
    return to.workflow === from.workflow && to.observer === from.observer ? from : to;
  }

  #withGuard(from: Remembered, signature: string, change: 'set' | 'lifted'): Remembered {
    const { guards, asked } = from.repeats;
    const others = guards.filter((one) => one !== signature);
    const changed = change === 'set' ? [...others, signature].toSorted() : others;
    return { ...from, repeats: this.#setup.memories.repeats(changed, asked) };
  }

  #count(from: Memory, member: Profile, tooOften: boolean): Remembered | undefined {
    const { subject, precision, memories } = this.#setup;
    const limit = subject.settings.policy.limits.repeatedCalls as number;
    const isExact = precision.tracked.has('repeats');
    const { guards, asked } = from.repeats;
    const key = isExact ? member.id : ANY_CALL;
    const count = asked[key] ?? 0;
    if (tooOften ? count < limit : isExact && count >= limit) return undefined;
    return { ...from, repeats: memories.repeats(guards, { ...asked, [key]: Math.min(count + 1, limit) }) };
  }

  #inputsOf(kind: string, owner: unknown, events: () => Events): Inputs {
    const ofKind = this.#inputs.get(kind) ?? new Map<unknown, Inputs>();
    let inputs = ofKind.get(owner);
    if (!inputs) {
      inputs = this.#newInputs(events());
      this.#inputs.set(kind, ofKind.set(owner, inputs));
    }
    return inputs;
  }

  #newInputs([forWorkflow, forObserver, cause]: Events): Inputs {
    const { workflow, observer } = this.#setup;
    const field = forObserver?.type === 'user' ? 'text' : 'result';
    return {
      workflow: forWorkflow && workflow?.input(forWorkflow, cause === undefined ? undefined : { field, cause }),
      observer: forObserver && observer?.input(forObserver, cause),
    };
  }
}

/** One thing that happens, as a workflow and as an observer get it, and why its value is only a sample. */
type Events = [forWorkflow: ApplicationEvent | undefined, forObserver?: HeardEvent, sample?: string | undefined];
