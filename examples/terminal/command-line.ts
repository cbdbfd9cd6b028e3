// The flags, and the model that they name.

import { parseArgs } from 'node:util';
import type { Model } from 'loopchart';

export const USAGE = `Usage: npm start -- [options] [prompt]

  --model anthropic:<id>          Anthropic, with ANTHROPIC_API_KEY
  --model openai:<id>             OpenAI, with OPENAI_API_KEY
  --model <id> --base-url <url>   a Chat Completions server, with LOOPCHART_API_KEY if it needs a key
  --dir <folder>                  the working folder, in place of the current one
  --context-window <tokens>       the model's window, for the meter and for summaries before it fills
  --resume                        go on with this folder's latest conversation
  --resume --id <id>              or with another
  --help

Without --model a scripted demo runs, and nothing leaves this machine.
With no terminal it runs one prompt, refuses every write, and exits.
Conversations are saved in loopchart-terminal, under XDG_STATE_HOME or ~/.local/state.`;

export function parseCommandLine(args: string[]) {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      model: { type: 'string' },
      'base-url': { type: 'string' },
      dir: { type: 'string', default: '.' },
      'context-window': { type: 'string' },
      resume: { type: 'boolean' },
      id: { type: 'string' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.id !== undefined && !values.resume) throw new Error('--id needs --resume.');
  const window = values['context-window'];
  if (window !== undefined && !/^[1-9]\d*$/.test(window)) throw new Error('--context-window takes a number of tokens.');
  return {
    ...values,
    contextWindow: window === undefined ? undefined : Number(window),
    prompt: positionals.join(' ').trim(),
  };
}

const KEY_NAMES = { anthropic: 'ANTHROPIC_API_KEY', openai: 'OPENAI_API_KEY' };

/** Gives no model unless one is named, whatever keys the environment has. */
export async function chooseModel(
  { model, 'base-url': baseURL, contextWindow }: { model?: string; 'base-url'?: string; contextWindow?: number },
  env: NodeJS.ProcessEnv,
): Promise<Model | undefined> {
  if (model === undefined) {
    if (baseURL !== undefined) throw new Error('--base-url needs --model, with the name that the server uses.');
    return undefined;
  }
  const [, prefix, id = ''] = /^(?:(anthropic|openai):)?(.*)$/s.exec(model) ?? [];
  if (!id) throw new Error(`--model "${model}" has no model id.`);
  if (baseURL !== undefined && !(/^https?:\/\//.test(baseURL) && URL.canParse(baseURL)))
    throw new Error(`--base-url "${baseURL}" is not an http:// or https:// address.`);

  const provider = (prefix ?? (baseURL ? undefined : providerOf(id))) as keyof typeof KEY_NAMES | undefined;
  // A provider's key is for that provider. Another address gets only the key that is meant for it.
  const keyName = provider && !baseURL ? KEY_NAMES[provider] : 'LOOPCHART_API_KEY';
  const apiKey = env[keyName] || (baseURL && 'none');
  if (!apiKey) throw new Error(`--model ${model} needs ${keyName} in the environment.`);

  // Each SDK takes a while to load, so only the one in use is.
  if (provider === 'anthropic')
    return (await import('loopchart/anthropic')).anthropic(id, { apiKey, baseURL, contextWindow, authToken: null });
  const { openai, openaiChat } = await import('loopchart/openai');
  return (provider ? openai : openaiChat)(id, {
    apiKey,
    contextWindow,
    ...(baseURL && { baseURL, organization: null, project: null }),
  });
}

function providerOf(id: string): keyof typeof KEY_NAMES {
  if (id.startsWith('claude-')) return 'anthropic';
  if (/^(gpt-|o\d)/.test(id)) return 'openai';
  throw new Error(`Whose model is "${id}"? Write anthropic:${id} or openai:${id}, or add --base-url.`);
}
