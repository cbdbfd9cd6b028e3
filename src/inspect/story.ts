// A run that the checker has found, as a trace with the report's words in it.

import type { AgentHandle } from '../kernel/handle/handle.ts';
import { Recorder } from './record.ts';
import type { Tap } from './tap.ts';
import type { Story } from './trace.ts';

export interface StoryListener {
  /** Each agent, before it starts. One that follows another has taken over after a crash. */
  onAgent: (agent: AgentHandle) => void;
  /** Each thing that happens, with its number in the report if it has one. */
  onLine: (text: string, step: number | undefined) => void;
}

/** Records what `play` makes happen, and writes it to a file. */
export async function saveStory(
  path: string | URL,
  story: Story,
  play: (listener: StoryListener) => Promise<unknown>,
): Promise<void> {
  const recorder = new Recorder({ title: story.property }, { story });
  let tap: Tap | undefined;
  await play({
    onAgent(agent) {
      tap = tap ? tap.handOverTo(agent) : recorder.watch(agent);
    },
    onLine: (text, step) => tap?.note(text, step),
  });
  recorder.stopped = true;
  await recorder.save(path);
}
