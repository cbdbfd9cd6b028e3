// What servers say when they refuse a request, as one table. The first row that fits decides.

import type { MediaFault } from '../../machines/run-context.ts';
import type { ModelErrorCode } from '../kernel/model/model.ts';

export interface Wording {
  readonly code: ModelErrorCode;
  /** For the error's `code` and `type`, in lower case. They say more than any status. */
  readonly codes?: RegExp;
  /** For the whole error. */
  readonly words?: readonly RegExp[];
  /** The words count in a bad request, and also where the status alone would mean one of these. */
  readonly alsoUnder?: readonly ModelErrorCode[];
  /** The row holds only for a request that has images or files. */
  readonly mediaFault?: MediaFault;
}

export const WORDINGS: readonly Wording[] = [
  {
    code: 'quota',
    codes:
      /insufficient_?(user_)?(quota|balance|credit|funds)|billing|spend(ing)?_limit|exceeded_current_quota|arrearage|budget_exceeded|credit_limit|credits?_(balance_)?exhausted|payment_required|usage_limit_reached|freetieronly|quota_exhausted|overdue|cost_limit|\b1113\b/,
    words: [
      /insufficient[ _](account |user )?(balance|credits?|funds|quota)|(balance|credits?) (is |are )?(too low|insufficient|not enough)/i,
      /(credits?|balance|budget) (is |are |has been |have been )?(depleted|exhausted|exceeded|used up)/i,
      /(out of|not enough|no remaining|used all available|n't have any|no) credits|(purchase|buy|requires) more credits/i,
      /(spend(ing)?|credit|billing( hard)?) (limit|cap)\b.{0,30}(reached|exceeded)|(reached|exceeded).{0,40}(spend(ing)?|credit) (limit|cap)/i,
      /reached your specified (workspace )?API usage limits|monthly included credits|account is in good standing|please recharge/i,
      /insufficient [\w ]{1,20} balance|overdue (balance|payment)|key limit exceeded|usage limit for this billing cycle/i,
      /used up your (daily )?free|free (allocated quota exceeded|tier.{0,30}exhausted)|(weekly|monthly) limit exhausted/i,
      // Gemini says the same of a limit for one minute, under a status of its own.
      /^(?![^]*RESOURCE_EXHAUSTED)(?![^]*(retry|try again) in \d)[^]*exceeded your current quota/i,
      /余额不足|额度不足|额度已用尽|欠费/,
    ],
    alsoUnder: ['rate_limit', 'authentication', 'server_error'],
  },
  // Groq sends this with a 413 when a request is above what is left for the minute.
  { code: 'rate_limit', codes: /rate_limit_exceeded/ },
  // Groq checks the model's arguments itself. Another sample will usually pass.
  { code: 'bad_reply', codes: /tool_use_failed/ },
  { code: 'authentication', words: [/API_KEY_INVALID|API key not valid/] },

  {
    code: 'thinking_rejected',
    codes: /invalid_encrypted_content|thinking_signature_invalid/,
    words: [
      /signature.{0,40}thinking|thought.signature|encrypted.content.{0,80}(verified|decrypted)/i,
      /thinking.{0,60}(cannot be modified|bound to a different)|invalid .data. in .redacted_think/i,
      /of type 'reasoning' was provided without|without its required 'reasoning' item|'rs_\w+' not/i,
    ],
  },

  {
    code: 'context_overflow',
    codes: /context_length_exceeded|context_window_exceeded|request_too_large|exceed_context_size|max_prompt_tokens/,
    words: [
      /(prompt|input) (is )?too long|prompt exceeds max(imum)? length|range of input length should be/i,
      /exceed(s|ed)? (the |this |its )?(model.s )?(available |max(imum)? )?(allowed )?(context (limit|size|window|length)|input length)/i,
      /maximum (context|prompt) length|reduce the length of the (messages|input)|too large for model with/i,
      /(input|prompt) token count.{0,40}exceeds the (maximum|limit)|context window exceeds limit/i,
      /(longer|greater) than the (model.s |maximum )?(context|model) length|context length is only|exceeds.{0,20}max_model_len/i,
      /exceeded model token limit|input token length too long|total message size \d+ exceeds|token limit exceeded/i,
      /context[_ ](length|window)[_ ]exceeded|(request )?payload size exceeds|request entity too large/i,
      /context[_ ]overflow|more than max tokens allowed|input tokens exceed|exceeds? max message tokens|input is too large to process/i,
      // vLLM works out the room for a reply, and then refuses its own figure.
      /max_tokens must be at least 1, got -\d|`inputs` (tokens \+ `max_new_tokens` must be|must have less than)|too many tokens: /i,
    ],
  },
  // llama.cpp answers 500 when its context fills up, and LiteLLM may pass on any status.
  {
    code: 'context_overflow',
    words: [/context size has been exceeded|exceeds the available context size|ContextWindowExceededError/i],
    alsoUnder: ['server_error'],
  },

  {
    code: 'media_rejected',
    mediaFault: 'amount',
    words: [
      /too (many|much) (images|media|files|documents)|many-image|(number|count) of (input )?images|total (image|file|media) size/i,
      /(at most|up to|more than|maximum of|limit of) \d+ (image|PDF page)|\d+ images?\b.{0,60}(exceed|maximum|limit)|image count/i,
      /only (supports? )?(one|a single|1) image/i,
    ],
    alsoUnder: ['server_error'],
  },
  {
    code: 'media_rejected',
    mediaFault: 'item',
    words: [
      /(could not|cannot|unable to|failed to) (process|decode|load|identify|read|parse).{0,20}\b(image|pdf)|image: unknown format/i,
      /(invalid|unsupported|corrupt(ed)?) image\b(?! input)|not.{0,20} valid (image|pdf)|image.{0,30}(exceed|too (large|small))/i,
    ],
    alsoUnder: ['server_error'],
  },
  {
    code: 'media_rejected',
    mediaFault: 'type',
    words: [
      /(not|n't|no endpoints found that) support.{0,30}\b(image|vision|multi-?modal|file|pdf|document)/i,
      /\b(images?|image_url|vision|multi-?modal|files?|pdf|documents?)\b.{0,40}(not|only) (supported|enabled|allowed)/i,
      /unknown variant .(image|file|document|input_)|not a (multi-?modal|vision|VLM)|text-only|required for image input|mmproj/i,
      /content\W{0,3} must be a string|only (supports )?\W?text\W? content|content\.type\b|invalid value: .file|(unknown|unsupported|invalid) (content )?(part )?type\W+(image|file|document)/i,
    ],
    alsoUnder: ['server_error'],
  },
  {
    code: 'media_rejected',
    mediaFault: 'item',
    words: [
      /\b(images?|image_url|input_image|image_parse_error|pdf|input_file|file_data|invalid_file|document\.source)\b|图片/i,
    ],
  },

  {
    code: 'content_filter',
    codes: /content_?filter|content_policy|data_?inspection_?failed|\b1301\b/,
    words: [
      /content (management|filtering) policy|ContentPolicyViolation|content exists risk|inappropriate content/i,
      /flagged (as|for|by)|rejected.{0,30}(safety system|high risk)|unsafe or sensitive content|violates (our )?usage (guidelines|polic)/i,
      /PROHIBITED_CONTENT|blocked by.{0,30}(content filter|guardrail|safety)|敏感内容/i,
    ],
    alsoUnder: ['authentication'],
  },

  // Some servers give no reason for a refused image. If the request fails without its images too, none is lost.
  {
    code: 'media_rejected',
    mediaFault: 'item',
    words: [/param incorrect|invalid API parameter|request contains an invalid argument|improperly formed request/i],
  },
];

/** Codes that stand in for the status of an error inside a stream. */
export const STREAM_CODES: readonly (readonly [ModelErrorCode, RegExp])[] = [
  ['rate_limit', /rate_limit|too_many_requests|throttling/],
  ['overloaded', /overloaded|slow_down|unavailable/],
  ['timeout', /timeout/],
  ['authentication', /authentication|permission|invalid_api_key/],
  ['server_error', /api_error|server_error/],
  ['invalid_request', /invalid|not_found|bad_?request|image|policy|validation/],
];

export const STATUSES: Partial<Record<number, ModelErrorCode>> = {
  401: 'authentication',
  402: 'quota',
  403: 'authentication',
  408: 'timeout',
  409: 'server_error',
  413: 'context_overflow',
  429: 'rate_limit',
  451: 'content_filter',
  503: 'overloaded',
  504: 'timeout',
  529: 'overloaded',
};

/** Finish reasons that mean a full context window. */
export const OVERFLOW_REASONS = /context_(window|length)_exceeded|^model_length$|context_(limit|overflow)/;

/** Where a body gives a wait. A duration reads like `27s`, `1m2.5s` or `20 seconds`. With no unit, it is in seconds. */
export const WAITS: readonly RegExp[] = [
  /(?:retry_?(?:delay|after(?:_?seconds|_?(?<unit>ms))?)|resets_in_seconds)\\?":\s*\\?"?(?<duration>[\d.]+s?)/i,
  /(?:try again|retry|wait|resets?|available)(?: in| after| for)? (?<duration>(?:[\d.]+ ?(?:ms|milliseconds?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z]) ?)+)/i,
];
