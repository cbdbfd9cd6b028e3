// What a server demands beyond its API's format. It is guessed from the model's id, and corrected from refusals,
// since a gateway or a local server can give a model any name.

import type { ToolChoice } from '../kernel/model/model.ts';
import { EFFORTS, effortsOf, type Effort } from './efforts.ts';

export interface Rules {
  /**
   * `merged` joins user messages in a row. `alternating` also puts a short reply between results and a user message,
   * as many chat templates demand.
   */
  readonly roles: 'any' | 'merged' | 'alternating';
  /** Whether a reply goes back with its reasoning where it has any, always, or never. */
  readonly reasoning: 'returned' | 'required' | 'refused';
  /** The first call of each reply needs a thought signature. */
  readonly signatures: boolean;
  /** Whether a request can force a call. */
  readonly forcing: 'allowed' | 'without-thinking' | 'refused';
  readonly efforts: readonly Effort[];
  /** Optional fields that the server has refused. */
  readonly unknownFields: readonly string[];
}

/** Google documents this in place of the signature on a call that Gemini did not make. */
export const PLACEHOLDER_SIGNATURE = 'skip_thought_signature_validator';

/** For a reply that has no reasoning to return. Kimi and DeepSeek take an empty string as missing. */
export const NO_REASONING = ' ';

export const isForced = (choice: ToolChoice | undefined): choice is 'required' | { name: string } =>
  choice === 'required' || typeof choice === 'object';

/** 4.5 for `claude-opus-4-5-20251101`, 3.7 for `claude-3-7-sonnet`, and undefined for an id that names no version. */
export function claudeVersion(id: string): number | undefined {
  const found = /claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?/.exec(id);
  return found ? Number(`${found[1]}.${found[2] ?? 0}`) : undefined;
}

function forcingOf(id: string): Rules['forcing'] | undefined {
  const version = claudeVersion(id) ?? 5;
  if (/claude-(fable|mythos)/.test(id)) return version === 5 ? 'allowed' : 'refused';
  if (id.includes('claude')) return version >= 5.5 && !id.includes('haiku') ? 'refused' : 'without-thinking';
  if (/deepseek-reasoner|kimi-(k2-thinking|k2[.p][7-9]|k[3-9])/.test(id)) return 'refused';
  return /deepseek-(?!r1)|kimi-k2[.p][56]/.test(id) ? 'without-thinking' : undefined;
}

/** `usual` holds where the id says nothing. */
export function rulesFor(modelId: string, usual: Partial<Rules> = {}): Rules {
  const id = modelId.toLowerCase();
  // Hosts of the open weights that do not think, such as Groq, refuse a field for reasoning.
  const needsReasoning = /kimi|deepseek/.test(id) && !/instruct|distill|:/.test(id);
  return {
    roles: /[sx]tral|gemma|llama-?2/.test(id) ? 'alternating' : (usual.roles ?? 'any'),
    reasoning: needsReasoning ? 'required' : (usual.reasoning ?? 'returned'),
    signatures: /gemini-(?![12]\b)/.test(id),
    forcing: forcingOf(id) ?? usual.forcing ?? 'allowed',
    efforts: effortsOf(id),
    unknownFields: [],
  };
}

const UNKNOWN = /extra inputs|not permitted|unknown|unrecognized|unexpected|unsupported|not (supported|allowed)/i;

/** The fields that a request can do without. A refusal names the field, unless other words are given here. */
const OPTIONAL_FIELDS: readonly (readonly [field: string, words?: RegExp])[] = [
  ['eager_input_streaming'],
  ['cache_control'],
  ['stream_options'],
  ['anthropic-beta', /invalid beta flag|fine-grained-tool-streaming/i],
  [
    'reasoning.summary',
    /verified to generate reasoning summaries|(unknown|unsupported) parameter\W+reasoning\.summary/i,
  ],
  ['reasoning.encrypted_content', /encrypted content is not supported/i],
];

const ROLES_MUST_ALTERNATE =
  /roles (must|should) (be )?alternat|(must|should) alternate (between|with)|successive user|role .user. after (role )?.tool/i;

/** The field itself is refused, and not one of its values or another field beside it. */
const NO_EFFORTS =
  /(argument supplied|(unknown|unsupported) (parameter|field)|not support parameters?)\W+reasoning.?effort|reasoning.effort\W+(is (not |un)supported with this model|msg\W+extra inputs)/i;

/** The efforts that a refusal lists, or none if the server takes no effort at all. */
function effortsIn(words: string): Effort[] | undefined {
  if (/function tools with reasoning_effort are not supported/i.test(words)) return ['none'];
  if (!/reasoning.?effort|valid levels/i.test(words)) return undefined;
  const list = /(?:(?:supported|valid) (?:values|levels)|one of|input should be)([^.{}[]*(?:\[[^\]]*)?)/i.exec(
    words,
  )?.[1];
  // The list ends where the error's next field begins, which may repeat the refused effort.
  const named: string[] = list?.split(/["']:/)[0]?.match(/\w+/g) ?? [];
  const efforts = EFFORTS.filter((effort) => named.includes(effort));
  if (efforts.length > 0) return efforts;
  return NO_EFFORTS.test(words) ? [] : undefined;
}

/** What a refusal says of the server's rules. */
function demandIn(words: string, rules: Rules): Partial<Rules> | undefined {
  if (ROLES_MUST_ALTERNATE.test(words)) return { roles: 'alternating' };
  if (/reasoning.content.{0,60}(is missing|must be passed back)|(missing|requires) .?reasoning_content/i.test(words))
    return { reasoning: 'required' };
  if (/missing (a )?.?thought.signature/i.test(words)) return { signatures: true };
  if (/tool_choice.{0,80}(incompatible|not support)|not support.{0,30}tool_choice|tool_choice forces/i.test(words))
    return { forcing: 'refused' };
  const efforts = effortsIn(words);
  if (efforts) return { efforts };
  const isUnknown = UNKNOWN.test(words);
  if (isUnknown && /messages.{0,80}\breasoning(_content|_details)?\b/.test(words)) return { reasoning: 'refused' };
  const refused = OPTIONAL_FIELDS.find(
    ([field, pattern]) =>
      !rules.unknownFields.includes(field) && (pattern ? pattern.test(words) : isUnknown && words.includes(field)),
  );
  return refused && { unknownFields: [...rules.unknownFields, refused[0]] };
}

/** The rules that a refusal asks for, unless the request kept them already. */
export function correctedRules(rules: Rules, words: string): Rules | undefined {
  const corrected = { ...rules, ...demandIn(words, rules) };
  return JSON.stringify(corrected) === JSON.stringify(rules) ? undefined : corrected;
}
