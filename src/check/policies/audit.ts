// Judges one recorded conversation by the properties that `check` proves of all of them.

import { describe } from '../../kernel/errors.ts';
import { isObject, type Json } from '../../kernel/json.ts';
import { toMessage, type AgentMessage } from '../../kernel/messages/messages.ts';
import type { Property } from '../properties.ts';
import { eventsIn, type Recorded, type RecordedEvent } from './history.ts';
import type { CallArguments, Monitor } from './monitor.ts';
import { atMost } from './ready-made.ts';

export interface AuditViolation {
  /** The property's name. */
  property: string;
  message: string;
  /** The call at fault, if one is. */
  call?: { toolCallId: string; name: string; args: CallArguments };
  /** The position in the history of that call's result, or of the user's message. */
  index?: number;
}

type Verdict = 'holds' | 'violated' | 'incomplete';

export interface AuditReport {
  verdict: Verdict;
  /** Every breach, in the order of the history. */
  violations: AuditViolation[];
  /** `note` says why a property could not be judged. */
  properties: { property: string; verdict: Verdict; note?: string }[];
}

interface Finding {
  violations: AuditViolation[];
  note?: string;
}

/** These ask what can happen, or whether a run can go on for ever. No history that has been written down refutes them. */
const NEVER_BROKEN_BY_ONE_HISTORY = new Set(['alwaysStops', 'canEnd', 'canRun']);

function keyFor({ keyOf }: Monitor, { event }: RecordedEvent): string {
  try {
    return keyOf?.(event) ?? '';
  } catch {
    // `step` meets the same failure, and reports it.
    return '';
  }
}

function follow(monitor: Monitor, events: readonly Recorded[]): Finding {
  const property = monitor.name;
  if (monitor.brokenAtStart) return { violations: [{ property, message: monitor.brokenAtStart }] };
  const finding: Finding = { violations: [] };
  const states = new Map<string, Json>();
  const stateFor = (key: string): Json => (states.has(key) ? (states.get(key) as Json) : monitor.initial);
  for (const recorded of events) {
    if ('text' in recorded) {
      const heard = monitor.stepOnUserMessage?.(stateFor(''), recorded.text);
      if (heard?.broken !== undefined)
        finding.violations.push({ property, message: heard.broken, index: recorded.index });
      else if (heard) states.set('', heard.state);
      continue;
    }
    const { event, answer, index } = recorded;
    const key = keyFor(monitor, recorded);
    const stepped = monitor.step(stateFor(key), event);
    if (stepped.broken === undefined) {
      states.set(key, stepped.state);
    } else if (monitor.facts.reads.approved && answer.started === undefined) {
      finding.note = `the history does not say whether ${event.name} was approved, at messages[${index}]`;
    } else {
      const call = { toolCallId: answer.toolCallId, name: event.name, args: event.args };
      finding.violations.push({ property, message: stepped.broken, call, index });
      if (stepped.goesOnFrom !== undefined) states.set(key, stepped.goesOnFrom);
    }
  }
  return finding;
}

/**
 * The result at `unseenAt` says that its nested agent started calls, but not which. Any of them may have broken a rule,
 * or be the call that a later one had to follow.
 */
function withUnseenCalls({ violations }: Finding, { facts }: Monitor, unseenAt: number): Finding {
  return {
    violations: violations.filter(({ index = 0 }) => !facts.needsEarlierCall || index <= unseenAt),
    note: `a nested agent started calls that this history does not have, at messages[${unseenAt}]`,
  };
}

function judge(property: Property | Monitor, events: readonly Recorded[], unseenAt: number): Finding {
  const rule = property.kind === 'neverRuns' ? atMost(0, property.tool, { name: property.name }) : property;
  if (rule.kind === 'monitor') {
    const finding = follow(rule, events);
    return unseenAt < 0 ? finding : withUnseenCalls(finding, rule, unseenAt);
  }
  if (NEVER_BROKEN_BY_ONE_HISTORY.has(property.kind)) return { violations: [] };
  return { violations: [], note: 'it is about runs and their states, which a history does not record' };
}

function verdictOf(findings: readonly Finding[]): Verdict {
  if (findings.some(({ violations }) => violations.length > 0)) return 'violated';
  return findings.some(({ note }) => note) ? 'incomplete' : 'holds';
}

function readMessage(message: unknown, index: number): AgentMessage {
  try {
    if (!isObject(message)) throw new TypeError('It is not an object.');
    return toMessage(message as unknown as AgentMessage);
  } catch (cause) {
    throw new TypeError(`audit() cannot read messages[${index}]. ${describe(cause)}`, { cause });
  }
}

export async function audit(
  messages: readonly AgentMessage[],
  properties: readonly (Property | Monitor)[],
): Promise<AuditReport> {
  if (!Array.isArray(messages)) throw new TypeError('audit() takes a history first, such as agent.state.messages.');
  const isProperty = (item: unknown): boolean => isObject(item) && typeof item.kind === 'string';
  if (!Array.isArray(properties as unknown) || !properties.every(isProperty))
    throw new TypeError("audit() takes an array of properties after the history, such as [atMost(1, 'refund')].");
  const history = messages.map(readMessage);
  const events = eventsIn(history);
  const unseenAt = history.findIndex((message) => message.role === 'toolResult' && message.nestedCalls);
  const findings = properties.map((property) => ({ property: property.name, ...judge(property, events, unseenAt) }));
  return {
    verdict: verdictOf(findings),
    violations: findings.flatMap(({ violations }) => violations).toSorted((a, b) => (a.index ?? 0) - (b.index ?? 0)),
    properties: findings.map(({ property, ...finding }) => ({
      property,
      verdict: verdictOf([finding]),
      ...(finding.note && { note: finding.note }),
    })),
  };
}
