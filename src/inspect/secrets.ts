// Keeps credentials out of error texts: those that this process holds, and whatever has the form of a real one. A word
// that only stands near "key" or "token" stays, and so does a long id, since errors are read for just those.

import { isObject } from '../kernel/json.ts';
import { heldKeys } from '../providers/held-keys.ts';

const HIDDEN = '[hidden]';

/** Shorter values are placeholders, and hiding them would garble messages. */
const SHORTEST_SECRET = 8;
const SECRET_NAME = /secret|passw(?:or)?d|(?:key|token|pass|auth|authorization|credentials?|cookie)(?:_?\d+)?$/i;
const DEEPEST = 3;

const PROVIDERS_KEYS = [
  /\b(?:sk-|xai-|pplx-|glpat-|xox[a-z]-|ya29\.)[\w*.-]{6,}[\w*]/g,
  /\b(?:AIza|github_pat_|gh[pousr]_|[sr]k_(?:live|test)_|whsec_|gsk_)[\w*-]{8,}/g,
  /\b(?:hf|npm)_[A-Za-z\d]{30,}/g,
  /\b(?:AKIA|ASIA)[A-Z\d]{16}\b/g,
  /\bSG\.[\w-]{16,}\.[\w-]{16,}/g,
  /(?<![\w-])eyJ[\w-]{6,}\.[\w-]{6,}\.[\w-]*/g,
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[^]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g,
];

const FIELD = String.raw`(?:api[-_]?key|(?:access|auth|refresh|session|id)[-_]?token|secret(?:[-_]?(?:access[-_]?)?key)?|password|cookie)`;

// The places where HTTP, JSON and the usual error messages put a credential.
const BY_PLACE = [
  /(?<=")[^"]*(?=" is an invalid header value)/g,
  /(?<=authorization"?: ?"?(?:(?:Bearer|Basic|Token) )?)(?!(?:Bearer|Basic|Token) )[^\s"',]*[\d_=-][^\s"',]*/gi,
  /(?<=authorization"?: ?"?(?:Bearer|Basic) )[^\s"',]+/gi,
  /(?<=\bBearer )(?=[a-z]{0,64}[^a-z\s])[\w.~+/=-]{12,}/g,
  /(?<=:\/\/)[^\s/@]+(?=@)/g,
  /(?<=[?&](?:key|token|sig|[\w-]{0,20}signature)=)[^\s"'&]+/gi,
  new RegExp(String.raw`(?<=${FIELD}(?:=|": ?"|: ?'))[^\s"'&]+`, 'gi'),
  /(?<=\bx-[a-z-]{0,20}(?:key|token): ?)[^\s"',]+/gi,
  new RegExp(String.raw`(?<=(?:${FIELD}|api key)(?: provided)?: ?)(?=[a-z_-]{0,64}[\d*])[^\s"',]{8,}`, 'gi'),
];

/** The strings in `value` that are kept under a name such as `apiKey`, and the passwords in its URLs. */
export function secretsIn(value: unknown, depth = 0): string[] {
  if (!isObject(value) || depth === DEEPEST || ArrayBuffer.isView(value)) return [];
  // By descriptors, so that no getter of a user's client runs.
  return Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(([name, field]) => {
    const held: unknown = field.value;
    if (typeof held !== 'string') return secretsIn(held, depth + 1);
    return SECRET_NAME.test(name) ? held : (/^\w+:\/\/[^\s/:@]*:([^\s/@]+)@/.exec(held)?.[1] ?? []);
  });
}

export function masked(text: string, held: readonly string[]): string {
  const environment: unknown = typeof process === 'undefined' ? undefined : process.env;
  const secrets = [...held, ...heldKeys(), ...secretsIn(environment)]
    .map((secret) => secret.trim())
    .filter(({ length }) => length >= SHORTEST_SECRET)
    // The longest first, since one may hold another.
    .toSorted((a, b) => b.length - a.length);
  let result = text;
  for (const secret of secrets) result = result.replaceAll(secret, HIDDEN);
  for (const pattern of [...PROVIDERS_KEYS, ...BY_PLACE]) result = result.replace(pattern, HIDDEN);
  return result;
}
