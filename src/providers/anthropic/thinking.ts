// What each generation of Claude accepts for thinking and for the length of a reply.

import { ModelError, type ThinkingLevel } from '../../kernel/model/model.ts';
import type { Fields } from '../body.ts';
import { claudeVersion } from '../rules.ts';

/** Room for thinking and a long call, within what the model allows. */
export function defaultMaxTokens(id: string): number {
  const version = claudeVersion(id) ?? 4;
  if (version < 3.7) return version < 3.5 ? 4_096 : 8_192;
  return version < 4.5 ? 32_000 : 64_000;
}

const MIN_BUDGET = 1_024;
const BUDGETS = { minimal: MIN_BUDGET, low: 4_096, medium: 10_000, high: 20_000, xhigh: 32_000, max: 48_000 };

/** `canStart` is false in the middle of a tool loop that began without thinking. */
export function thinkingFields(id: string, level: ThinkingLevel, maxTokens: number, canStart: boolean): Fields {
  const version = claudeVersion(id) ?? 5;
  if (version < 3.7) return {};
  if (level === 'off') {
    const alwaysThinks = /fable|mythos/.test(id) || (version >= 5.5 && !id.includes('haiku'));
    return alwaysThinks ? { output_config: { effort: 'low' } } : { thinking: { type: 'disabled' } };
  }
  if (version >= 4.6) {
    const effort = level === 'minimal' ? 'low' : level === 'xhigh' && version < 4.7 ? 'high' : level;
    // Newer models hide their thinking unless asked.
    return { thinking: { type: 'adaptive', display: 'summarized' }, output_config: { effort } };
  }
  if (maxTokens <= MIN_BUDGET)
    throw new ModelError('invalid_request', `${id} needs "maxTokens" above ${MIN_BUDGET} to think. Raise it.`);
  // With a budget, the API wants the open tool loop to begin with a thinking block.
  if (!canStart) return {};
  const budget = Math.max(MIN_BUDGET, Math.min(BUDGETS[level], Math.floor(maxTokens * 0.75)));
  return { thinking: { type: 'enabled', budget_tokens: budget } };
}
