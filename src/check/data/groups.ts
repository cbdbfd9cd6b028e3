// Calls that the loop cannot tell apart form a group, and the graph has only one of each. So its size depends on how
// many kinds of call there are, and not on how many tools or arguments.

import { canonical } from '../../kernel/json.ts';
import type { AgentMessage, ToolCall } from '../../kernel/messages/messages.ts';
import type { Tool } from '../../kernel/tools/tool.ts';
import { Interner } from '../explore/interner.ts';
import { project, projectMessage, readsContentOfResults } from '../hooks/reads.ts';
import { mayBeAbandoned } from '../subject/outcomes.ts';
import type { ToolOutcome } from '../subject/steps.ts';
import { hasTimeout, mayBeEdited, type Subject } from '../subject/subject.ts';
import type { OutcomeProfile, Profile } from './profiles.ts';

export interface CallGroup {
  readonly id: number;
  /** They all have outcomes of the same kinds. */
  readonly members: Profile[];
}

interface Member {
  profile: Profile;
  group: CallGroup;
  /** One of each kind. */
  outcomes: readonly ToolOutcome[];
}

const keyOfCall = ({ name, arguments: args, invalid }: ToolCall): string => canonical([name, args, invalid]);

function traitsOfTool(subject: Subject, tool: Tool): unknown {
  return [
    tool.needsApproval === true,
    mayBeEdited(subject, tool.name),
    tool.repeatable === true,
    tool.execute !== undefined,
    tool.reconcile !== undefined,
    hasTimeout(subject, tool),
    mayBeAbandoned(subject, tool),
    tool.agent && tool.name,
  ];
}

export class CallGroups {
  readonly all: readonly CallGroup[];
  /** The calls that the graph's replies have: one of each group, and one more for each other way to edit them. */
  readonly inReplies: readonly Profile[];
  readonly #subject: Subject;
  readonly #members = new Map<string, Member>();
  readonly #ofCalls = new WeakMap<ToolCall, Member>();
  readonly #ofTools = new Map<string, Member[]>();
  readonly #kinds = new Map<ToolOutcome, string>();

  /** `kept` names the parts of messages that something reads. Calls that differ there are kept apart. */
  constructor(subject: Subject, profiles: readonly Profile[], kept: ReadonlySet<string>) {
    this.#subject = subject;
    const seenOf = (message: AgentMessage | undefined): unknown => [
      project(message, 'toolResults.*', kept),
      projectMessage(message, kept),
    ];
    const kinds = new Interner<string>();
    const kindOf = ({ traits, message }: OutcomeProfile): string =>
      kinds.get(JSON.stringify([traits, seenOf(message)]), String);
    // Only the result of an edited call has these, and a profile is of a call as the model made it.
    const seesEdits = [...kept].some((path) => /\.(executedArgs|edited)$/.test(path));
    const readsArguments = subject.code
      .decisivePathsOf(Reflect.get(subject.options, 'beforeToolCall'))
      .some((path) => !/^(toolCall\.name|messages|context|deps)(\.|$)/.test(path));
    const groups = new Interner<CallGroup>();
    for (const profile of profiles) {
      const { toolCall, refusal } = profile;
      const tool = subject.tools.get(profile.name);
      const byKind = new Map<string, ToolOutcome>();
      for (const outcome of profile.outcomes) {
        const kind = kindOf(outcome);
        this.#kinds.set(outcome.outcome, kind);
        if (!byKind.has(kind)) byKind.set(kind, outcome.outcome);
      }
      const key = JSON.stringify([
        tool?.executionMode === 'sequential',
        refusal
          ? seenOf(refusal)
          : [profile.traits, traitsOfTool(subject, tool as Tool), [...byKind.keys()].toSorted()],
        readsContentOfResults(kept) && !refusal && subject.updating.has(profile.name),
        // Without `calls` among the replies, a valid call can only be cut.
        profile.isValid && !subject.bounds.replies.includes('calls'),
        project(toolCall, 'message.content.*', kept),
        project(toolCall, 'messages.assistant.content.*', kept),
        seesEdits && profile.id,
        profile.needsPast && kept.has('messages') && (readsArguments ? profile.id : profile.name),
      ]);
      const group = groups.get(key, (id) => ({ id, members: [] }));
      group.members.push(profile);
      const member = { profile, group, outcomes: [...byKind.values()] };
      this.#members.set(keyOfCall(toolCall), member);
      if (!refusal) this.#ofTools.set(profile.name, [...(this.#ofTools.get(profile.name) ?? []), member]);
    }
    this.all = groups.values();
    this.inReplies = this.all.flatMap((group) => this.#standingFor(group));
  }

  /** A member that can be edited in more ways than another stands for it too. */
  #standingFor({ members }: CallGroup): Profile[] {
    const targetsOf = ({ toolCall }: Profile): CallGroup[] =>
      this.editsOf(toolCall).map((edit) => this.of(edit.toolCall));
    const ways = members.map((member) => ({ member, targets: targetsOf(member) }));
    const chosen: typeof ways = [];
    for (const way of ways.toSorted((a, b) => b.targets.length - a.targets.length))
      if (!chosen.some(({ targets }) => way.targets.every((target) => targets.includes(target)))) chosen.push(way);
    return chosen.map(({ member }) => member);
  }

  #memberOf(toolCall: ToolCall): Member {
    const member = this.#ofCalls.get(toolCall) ?? (this.#members.get(keyOfCall(toolCall)) as Member);
    this.#ofCalls.set(toolCall, member);
    return member;
  }

  of(toolCall: ToolCall): CallGroup {
    return this.#memberOf(toolCall).group;
  }

  profileOf(toolCall: ToolCall): Profile {
    return this.#memberOf(toolCall).profile;
  }

  outcomesOf(toolCall: ToolCall): readonly ToolOutcome[] {
    return this.#memberOf(toolCall).outcomes;
  }

  /** What an approver may make of a call: another of its tool's, one of each group. */
  editsOf(toolCall: ToolCall): Profile[] {
    const { profile } = this.#memberOf(toolCall);
    if (profile.refusal || !mayBeEdited(this.#subject, profile.name)) return [];
    const others = (this.#ofTools.get(profile.name) ?? []).filter(
      ({ profile: other }) => other.signature !== profile.signature && !this.#subject.slips?.includes(other.call),
    );
    const byGroup = new Map(others.toReversed().map((one) => [one.group, one.profile]));
    return [...byGroup.values()];
  }

  kindOf(outcome: ToolOutcome): string {
    return this.#kinds.get(outcome) as string;
  }
}
