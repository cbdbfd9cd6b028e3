// Calls that the loop cannot tell apart form a group, and the graph has only the first of each. So its size depends on
// how many kinds of call there are, and not on how many tools or arguments.

import { canonical } from '../../kernel/json.ts';
import type { AgentMessage, ToolCall } from '../../kernel/messages/messages.ts';
import type { Tool } from '../../kernel/tools/tool.ts';
import { Interner } from '../explore/interner.ts';
import { project, projectMessage } from '../hooks/reads.ts';
import { mayBeAbandoned } from '../subject/outcomes.ts';
import type { ToolOutcome } from '../subject/steps.ts';
import { hasTimeout, type Subject } from '../subject/subject.ts';
import type { OutcomeProfile, Profile } from './profiles.ts';

export interface CallGroup {
  readonly id: number;
  readonly members: Profile[];
  /** One outcome of the first member's for each kind. Every member has outcomes of just these kinds. */
  readonly outcomes: readonly ToolOutcome[];
}

const keyOfCall = ({ name, arguments: args, invalid }: ToolCall): string => canonical([name, args, invalid]);

function traitsOfTool(subject: Subject, tool: Tool): unknown {
  return [
    tool.needsApproval === true,
    tool.repeatable === true,
    tool.reconcile !== undefined,
    hasTimeout(subject, tool),
    mayBeAbandoned(subject, tool),
    tool.agent && tool.name,
  ];
}

export class CallGroups {
  readonly all: readonly CallGroup[];
  readonly #ofCall = new Map<string, CallGroup>();
  readonly #kinds = new Map<ToolOutcome, string>();

  /** `kept` names the parts of messages that something reads. Calls that differ there are kept apart. */
  constructor(subject: Subject, profiles: readonly Profile[], kept: ReadonlySet<string>) {
    const seenOf = (message: AgentMessage | undefined): unknown => [
      project(message, 'toolResults.*', kept),
      projectMessage(message, kept),
    ];
    const kinds = new Interner<string>();
    const kindOf = ({ traits, message }: OutcomeProfile): string =>
      kinds.get(JSON.stringify([traits, seenOf(message)]), String);
    const groups = new Interner<CallGroup>();
    for (const profile of profiles) {
      const { toolCall, refusal, outcomes } = profile;
      const tool = subject.tools.get(profile.name);
      const byKind = new Map<string, ToolOutcome>();
      for (const outcome of outcomes) {
        const kind = kindOf(outcome);
        this.#kinds.set(outcome.outcome, kind);
        if (!byKind.has(kind)) byKind.set(kind, outcome.outcome);
      }
      const key = JSON.stringify([
        tool?.executionMode === 'sequential',
        refusal
          ? seenOf(refusal)
          : [profile.traits, traitsOfTool(subject, tool as Tool), [...byKind.keys()].toSorted()],
        // Without `calls` among the replies, a valid call can only be cut.
        profile.isValid && !subject.bounds.replies.includes('calls'),
        project(toolCall, 'message.content.*', kept),
        project(toolCall, 'messages.assistant.content.*', kept),
        profile.needsPast && kept.has('messages') && profile.id,
      ]);
      const group = groups.get(key, (id) => ({ id, members: [], outcomes: [...byKind.values()] }));
      group.members.push(profile);
      if (group.members.length === 1) this.#ofCall.set(keyOfCall(toolCall), group);
    }
    this.all = groups.values();
  }

  /** Of a call in the graph, which is always the first of its group. */
  of(toolCall: ToolCall): CallGroup {
    return this.#ofCall.get(keyOfCall(toolCall)) as CallGroup;
  }

  kindOf(outcome: ToolOutcome): string {
    return this.#kinds.get(outcome) as string;
  }
}

export const firstOf = ({ members }: Pick<CallGroup, 'members'>): Profile => members[0] as Profile;
