// What every provider does around one attempt, whichever API or SDK makes it.

import { seal, textBlock, type Usage } from '../kernel/messages/messages.ts';
import { ModelError, type Model, type ModelRequest, type ReplyEnd, type ReplyWriter } from '../kernel/model/model.ts';
import { withOriginalKeys } from './argument-keys.ts';
import { inViewOfMedia, ServerError, withoutSecrets } from './errors.ts';
import { historyFor, type Author } from './exchanges.ts';
import { cannotTake, type Takes } from './files.ts';
import { correctedRules, isForced, type Rules } from './rules.ts';
import { thinkTagReader } from './think-tags.ts';
import { OVERFLOW_REASONS } from './wordings.ts';

export interface Provider extends Author {
  readonly contextWindow: number | undefined;
  readonly takes: Takes;
  /** As far as they are known before the first request. */
  readonly rules: Rules;
  attempt(request: ModelRequest, reply: ReplyWriter, rules: Rules): Promise<ReplyEnd>;
  toError(thrown: unknown): ModelError;
  secrets?(): string[];
}

const FIXABLE_BY_RULES: readonly ModelError['code'][] = ['invalid_request', 'server_error', 'thinking_rejected'];

export function providerModel(provider: Provider): Model {
  const { id, contextWindow } = provider;
  let known = provider.rules;

  async function stream(given: ModelRequest, reply: ReplyWriter): Promise<ReplyEnd> {
    given.signal.throwIfAborted();
    const rules = known;
    const request = withinRules({ ...given, messages: historyFor(provider, given.messages) }, rules);
    try {
      return await attempt(request, reply, rules);
    } catch (thrown) {
      request.signal.throwIfAborted();
      const error = provider.toError(thrown);
      const explained = error instanceof ServerError ? explain(error, request, rules) : error;
      throw withoutSecrets(explained, provider.secrets?.() ?? []);
    }
  }

  async function attempt(request: ModelRequest, reply: ReplyWriter, rules: Rules): Promise<ReplyEnd> {
    const keys = withOriginalKeys(reply, request.tools);
    const tags = thinkTagReader(keys.writer);
    let counts: Partial<Usage> = {};
    const usage = (latest: Partial<Usage>): void => reply.usage((counts = latest));
    const end = await provider.attempt(request, { ...tags.writer, usage }, rules);
    tags.finish();
    keys.finish();
    if (!tags.hasAnswer() && hadNoRoom(end, counts, contextWindow))
      throw new ModelError('context_overflow', `The prompt left no room for a reply (${end.rawStopReason}).`);
    return end;
  }

  function explain(error: ServerError, { messages }: ModelRequest, rules: Rules): ModelError {
    const corrected = FIXABLE_BY_RULES.includes(error.code) ? correctedRules(rules, error.answer.words) : undefined;
    if (!corrected) return inViewOfMedia(error, messages);
    // Another agent's request may have taught this model more meanwhile.
    known = correctedRules(known, error.answer.words) ?? known;
    // The next attempt will be a different request, so the run may make one.
    return new ModelError('invalid_request', error.message, {
      status: error.status,
      cause: error.cause,
      retryable: true,
    });
  }

  // A client holds the key, so it stays in this closure, where neither JSON nor an inspector reaches.
  return {
    provider: provider.provider,
    id,
    ...(contextWindow !== undefined && { contextWindow }),
    cannotTake: (block) => cannotTake(block, provider.takes),
    stream,
  };
}

/** A model that cannot be forced to call a tool is asked to. */
function withinRules(request: ModelRequest, { forcing }: Rules): ModelRequest {
  const { toolChoice, messages } = request;
  if (!isForced(toolChoice) || forcing !== 'refused') return request;
  const wanted = toolChoice === 'required' ? 'one of the tools' : `the tool "${toolChoice.name}"`;
  const instruction = seal({ role: 'user' as const, content: [textBlock(`In this reply, you must call ${wanted}.`)] });
  return { ...request, toolChoice: 'auto', messages: [...messages, instruction] };
}

/** Some servers take a prompt that fills the window, and then cut the reply before it begins. */
function hadNoRoom(end: ReplyEnd, { input = 0, output = 0 }: Partial<Usage>, contextWindow = Infinity): boolean {
  if (OVERFLOW_REASONS.test(end.rawStopReason ?? '')) return true;
  return end.stopReason === 'length' && input > 0 && (output === 0 || input >= contextWindow * 0.99);
}
