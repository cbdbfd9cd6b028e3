// Call ids that fit the API they go to. An id depends on nothing but itself, so it is the same in every request.

const DIGITS = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789';
const DIGEST_LENGTH = 9;
const REWRITTEN = /--[a-zA-Z0-9]{9}$/;

/** Letters, digits, `_` and `-`, at most `limit` of them. */
export function fitId(id: string, limit: number): string {
  // An id that looks rewritten is rewritten too, since a model may copy one that it saw.
  if (id.length <= limit && /^[\w-]+$/.test(id) && !REWRITTEN.test(id)) return id;
  return `${id.slice(0, limit - DIGEST_LENGTH - 2).replaceAll(/[^\w-]/g, '_')}--${digest(id)}`;
}

/** Exactly nine letters or digits, as Mistral wants. */
export const nineCharacterId = (id: string): string => (/^[a-zA-Z0-9]{9}$/.test(id) ? id : digest(id));

/** 64-bit FNV-1a, of which nine digits keep 53 bits. The platform's own hashes are asynchronous. */
function digest(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (let at = 0; at < text.length; at++)
    hash = BigInt.asUintN(64, (hash ^ BigInt(text.charCodeAt(at))) * 0x100000001b3n);
  let digits = '';
  for (; digits.length < DIGEST_LENGTH; hash /= 62n) digits += DIGITS[Number(hash % 62n)];
  return digits;
}
