// An AI SDK language model as one of ours.

import type { LanguageModelV3, LanguageModelV4, LanguageModelV4CallOptions } from '@ai-sdk/provider';
import { describeWithCauses } from '../kernel/errors.ts';
import { isObject, tryParse } from '../kernel/json.ts';
import { ModelError, type Model, type ModelRequest } from '../kernel/model/model.ts';
import { nearestEffort } from '../providers/efforts.ts';
import { providerError } from '../providers/errors.ts';
import { providerModel } from '../providers/model.ts';
import { isForced, rulesFor, type Rules } from '../providers/rules.ts';
import { portableTool } from '../providers/tool-schema.ts';
import { TAKES, toPrompt } from './prompt.ts';
import { readParts } from './reader.ts';

/** A model of AI SDK 6 or 7. */
export type AiSdkModel = LanguageModelV3 | LanguageModelV4;

/** The AI SDK's own call settings, such as `maxOutputTokens`, `temperature` and `providerOptions`. */
export interface AiSdkOptions extends Omit<LanguageModelV4CallOptions, 'prompt' | 'tools' | 'abortSignal'> {
  /** In tokens. Compaction reads it. */
  contextWindow?: number;
}

export function fromAiSdk(source: AiSdkModel, { contextWindow, ...settings }: AiSdkOptions = {}): Model {
  const version: unknown = source?.specificationVersion;
  if (version !== 'v3' && version !== 'v4')
    throw new TypeError(
      version === 'v2'
        ? 'This model is of AI SDK 5. Update its provider, or pass wrapLanguageModel({ model, middleware: [] }) from "ai".'
        : 'fromAiSdk needs a language model of AI SDK 6 or 7, such as google(id) or gateway(id).',
    );
  if (typeof source.doStream !== 'function') throw new TypeError('fromAiSdk needs a language model, which can stream.');
  // The two versions differ, for what is used here, only in how they spell a file and in `reasoning`.
  const model = source as LanguageModelV4;
  const author = { provider: `ai-sdk:${model.provider}`, id: model.modelId };
  const { toolChoice: usualChoice, ...otherSettings } = settings;
  return providerModel({
    ...author,
    contextWindow,
    takes: TAKES,
    rules: rulesFor(author.id),
    toError: toModelError,
    async attempt(request, reply, rules) {
      const { tools, signal } = request;
      const { stream } = await model.doStream({
        ...reasoningOf(request, rules),
        ...otherSettings,
        prompt: toPrompt(request, author, version, rules),
        ...(tools.length > 0 && {
          // A copy, since ours are shared and some providers adapt a schema in place.
          tools: structuredClone(tools.map(portableTool)).map(({ name, description, jsonSchema }) => ({
            type: 'function',
            name,
            description,
            inputSchema: jsonSchema as object,
          })),
          toolChoice: choiceOf(request) ?? usualChoice,
        }),
        abortSignal: signal,
      });
      return readParts(stream, reply, signal);
    },
  });
}

function choiceOf({ toolChoice }: ModelRequest): AiSdkOptions['toolChoice'] {
  return typeof toolChoice === 'object'
    ? { type: 'tool', toolName: toolChoice.name }
    : toolChoice && { type: toolChoice };
}

function reasoningOf({ thinkingLevel, toolChoice }: ModelRequest, rules: Rules): Pick<AiSdkOptions, 'reasoning'> {
  const mayThink = thinkingLevel !== undefined || rules.reasoning === 'required';
  if (mayThink && isForced(toolChoice) && rules.forcing !== 'allowed') return { reasoning: 'none' };
  const reasoning = nearestEffort(thinkingLevel, rules.efforts);
  return reasoning ? { reasoning } : {};
}

interface CallError {
  name?: string;
  statusCode?: number;
  responseHeaders?: Record<string, string>;
  responseBody?: string;
  data?: unknown;
  isRetryable?: boolean;
}

const BY_NAME: Record<string, ModelError['code']> = {
  AI_LoadAPIKeyError: 'authentication',
  AI_EmptyResponseBodyError: 'bad_reply',
  AI_InvalidResponseDataError: 'bad_reply',
  AI_JSONParseError: 'bad_reply',
  AI_TypeValidationError: 'bad_reply',
};

/** An error's `data` has only the fields that its provider package knows, and not a wait or a gateway's details. */
// By their fields, since each provider package may bring its own copy of the error classes.
function toModelError(cause: unknown): ModelError {
  if (cause instanceof ModelError) return cause;
  const {
    name = '',
    statusCode: status = 0,
    responseHeaders,
    responseBody,
    data,
    isRetryable,
  } = Object(cause) as CallError;
  const message = describeWithCauses(cause);
  if (status >= 400)
    return providerError(tryParse(responseBody) ?? data ?? responseBody, {
      status,
      headers: new Headers(responseHeaders),
      message,
      cause,
    });
  // The provider package itself refuses a type of file that its API does not take.
  if (name === 'AI_UnsupportedFunctionalityError' && /file|image|media|pdf/i.test(message))
    return new ModelError('media_rejected', message, { cause, mediaFault: 'type' });
  // An error event of the provider, passed on as it came.
  if (!(cause instanceof Error) && !isRetryable) return providerError(isObject(data) ? data : cause);
  // A call error with a good status is a body that broke off.
  const code = BY_NAME[name] ?? (isRetryable || status > 0 ? 'network' : 'model_error');
  return new ModelError(code, message, { cause });
}
