// What a model's id and a server's address say about the requests that they accept.

import { isOnDomain } from '../options.ts';

export const DIALECTS = ['openai', 'deepseek', 'mistral', 'generic'] as const;
export type Dialect = (typeof DIALECTS)[number];

/** The address knows best. Behind a gateway, the model id is all there is to go by. */
export function guessDialect(id: string, baseURL: string | undefined): Dialect {
  if (isOnDomain(baseURL, 'openai.com') || isOnDomain(baseURL, 'openai.azure.com')) return 'openai';
  if (isOnDomain(baseURL, 'deepseek.com')) return 'deepseek';
  if (isOnDomain(baseURL, 'mistral.ai')) return 'mistral';
  if (/^(gpt-\d|o\d)/.test(id)) return 'openai';
  // A colon marks one of Ollama's tags.
  if (/^deepseek-[^:]*$/.test(id)) return 'deepseek';
  return /^(mi|magi|code|dev|mini)stral-[^:]*$/.test(id) ? 'mistral' : 'generic';
}
