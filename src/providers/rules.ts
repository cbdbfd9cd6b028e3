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
const OPTIONAL_FIELDS = ['eager_input_streaming', 'cache_control', 'stream_options'];

/** What a refusal says of the server's rules. */
function demandIn(words: string, rules: Rules): Partial<Rules> | undefined {
  if (
    /roles (must|should) alternate|must alternate between|successive user|role .user. after (role )?.tool/i.test(words)
  )
    return { roles: 'alternating' };
  if (/reasoning.content.{0,60}(is missing|must be passed back)|(missing|requires) .?reasoning_content/i.test(words))
    return { reasoning: 'required' };
  if (/missing (a )?.?thought.signature/i.test(words)) return { signatures: true };
  if (/tool_choice.{0,80}(incompatible|not support)|not support.{0,30}tool_choice|tool_choice forces/i.test(words))
    return { forcing: 'refused' };
  if (/function tools with reasoning_effort are not supported/i.test(words)) return { efforts: ['none'] };
  const supported = /supported values are:([^.]*)/i.exec(words)?.[1] ?? '';
  const efforts = EFFORTS.filter((effort) => supported.includes(`'${effort}'`));
  if (efforts.length > 0 && /reasoning.effort/.test(words)) return { efforts };
  if (!UNKNOWN.test(words)) return undefined;
  if (/messages.{0,80}\breasoning(_content|_details)?\b/.test(words)) return { reasoning: 'refused' };
  const field = OPTIONAL_FIELDS.find((name) => words.includes(name) && !rules.unknownFields.includes(name));
  return field === undefined ? undefined : { unknownFields: [...rules.unknownFields, field] };
}

/** The rules that a refusal asks for, unless the request kept them already. */
export function correctedRules(rules: Rules, words: string): Rules | undefined {
  const corrected = { ...rules, ...demandIn(words, rules) };
  return JSON.stringify(corrected) === JSON.stringify(rules) ? undefined : corrected;
}
