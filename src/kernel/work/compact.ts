// Having a summary written in place of old turns.

import type { Work } from '../../../machines/effects.ts';
import { callHook, describe, Fatal } from '../errors.ts';
import { addUsage, NO_USAGE, type AgentMessage } from '../messages/messages.ts';
import type { Model } from '../model/model.ts';
import type { CompactionJob, CompactionNeed, WrittenSummary } from '../options/compactor.ts';
import type { Run } from '../run/run.ts';
import { inScope } from '../run/scopes.ts';
import type { Handler } from './handler.ts';
import { modelFor, requestContext, transform, transformedView } from './shape.ts';
import { configForRequest } from './workflow.ts';

export const NO_COMPACTION =
  'compact() needs a way to write summaries. Spread compaction() from "loopchart/compaction" into the agent\'s options.';

type Cause = Pick<CompactionNeed, 'reason' | 'overflows'>;

/** `sent` is what `transformedView` gives, if that is at hand. */
export function planCompaction(
  run: Run,
  model: Model,
  cause: Cause,
  sent?: readonly AgentMessage[],
): Promise<CompactionJob | undefined> {
  const need: CompactionNeed = {
    ...cause,
    instructions: run.data.compact?.instructions,
    history: run.history,
    request: requestContext(run, model),
    sent: async () => sent ?? transformedView(run, model),
    transform: (messages) => transform(run, model, messages),
  };
  return callHook('compaction', () => run.env.settings.options.compaction?.plan(need));
}

function reasonFor(run: Run, { overflows }: Extract<Work, { type: 'compact' }>): Cause['reason'] {
  if (run.data.compact) return 'manual';
  return overflows > 0 ? 'overflow' : 'threshold';
}

export const compact: Handler<'compact'> = async (run, work) => {
  const { data } = run;
  await run.listeners.none();
  if (run.halted) return undefined;
  run.config = configForRequest(run);
  const model = modelFor(run, work.fallback);
  const reason = reasonFor(run, work);
  if (!run.env.settings.options.compaction) throw new Fatal('hook_error', 'compaction failed', NO_COMPACTION);
  const job = await planCompaction(run, model, { reason, overflows: work.overflows });
  if (run.cancelled) return undefined;
  if (!job) return { type: 'compacted' };

  // A task that is done again after its worker was lost has announced itself already.
  if (!data.compacting)
    await run.write({ type: 'compaction_start', reason, provider: job.model.provider, model: job.model.id });
  await run.listeners.none();
  if (run.halted) return undefined;
  run.summaryUsage = NO_USAGE;
  const write = (): Promise<WrittenSummary> =>
    job.write((usage) => {
      run.summaryUsage = addUsage(run.summaryUsage, usage);
    });
  let written: WrittenSummary;
  try {
    written = await run.named('compaction', () => inScope(data.runId, undefined, write));
  } catch (cause) {
    if (run.cancelled) {
      await run.write({ type: 'compaction_end', usage: run.summaryUsage });
      return undefined;
    }
    run.cause = cause;
    const error = { code: 'hook_error', message: `compaction failed: ${describe(cause)}` } as const;
    await run.write({ type: 'compaction_end', usage: run.summaryUsage, error });
    return { type: 'compaction.failed', canWait: job.canWait(cause) };
  }
  await run.write({
    type: 'compaction_end',
    usage: run.summaryUsage,
    messages: written.messages,
    summary: written.summary,
  });
  return { type: 'compacted' };
};
