// What one real conversation has shown, with the agents nested in it, and whether it can be believed.

import { sampleReadInResult } from '../data/consult.ts';
import { askHook, type HookCall } from '../hooks/hooks.ts';
import { readsUnfrozen, type Reads } from '../hooks/reads.ts';
import { sampleOf } from '../hooks/samples.ts';
import type { HookTrust } from '../hooks/trust.ts';
import { NO_TOOLS, withTool } from '../past/observers.ts';
import type { HeardEvent } from '../watch/call-events.ts';

export interface Circumstances {
  /** No hook has been called before, so one that remembers something is as it would be in a new process. */
  isFirst?: boolean | undefined;
  /** Tools give samples in place of made-up results, so that it shows when a hook reads one. */
  usesSamples?: boolean | undefined;
  /** The hooks are not those that were checked. */
  isMended?: boolean | undefined;
}

export class Testimony {
  readonly usesSamples: boolean;
  readonly heard: HeardEvent[] = [];
  toolLists = NO_TOOLS;
  /** What the hooks have looked at. */
  reads: Reads = new Set();
  /** Why a run with the real tools, or in a new process, might have gone otherwise. */
  doubt: string | undefined;
  /** Why a hook might answer otherwise in a later round of a loop. */
  doubtOfLoop: string | undefined;
  readonly #circumstances: Circumstances;

  constructor(circumstances: Circumstances) {
    this.#circumstances = circumstances;
    this.usesSamples = circumstances.usesSamples ?? false;
  }

  hear(event: HeardEvent): void {
    this.heard.push(event);
    this.toolLists = withTool(this.toolLists, event);
  }

  async ask(call: HookCall, trust: HookTrust): Promise<unknown> {
    const { isFirst, isMended } = this.#circumstances;
    const sample = this.usesSamples && call.hook === 'afterToolCall' && (await sampleReadInResult(call));
    if (sample) this.reads.add(sampleOf(sample));
    const { answer, reads } = await (isMended ? askHook(call) : trust.askAndKeep(call));
    for (const path of reads) this.reads.add(path);
    // A real tool may have changed what a stand-in has left alone.
    const unfrozen = this.toolLists.ran.length > 0 && readsUnfrozen(reads);
    if (unfrozen) this.doubt ??= `${call.hook} reads ${unfrozen}`;
    if (this.toolLists.ran.length > 0) this.doubt ??= trust.sharingOf(call);
    if (!isFirst) this.doubt ??= trust.impurityOf(call);
    this.doubtOfLoop ??= trust.unsurenessOf(call);
    return answer;
  }
}
