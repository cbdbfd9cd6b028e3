// Random verbs on a handle, against a plain tree. Registered by handles.ts.

import fc from 'fast-check';
import { textOf } from 'loopchart';
import { compaction } from 'loopchart/compaction';
import { scriptedModel } from 'loopchart/testing';
import { expect, test } from 'vitest';
import { forkOf } from './handles-tree.ts';
import type { StartKind } from './handles.ts';
import { calls, deferred, never, spyTool } from './script.ts';

interface Node {
  id: string;
  role: string;
  text: string;
  parent?: Node;
}

const pathTo = (node?: Node): Node[] => (node ? [...pathTo(node.parent), node] : []);
const VERBS = ['prompt', 'prompt', 'call', 'rewind', 'switch', 'regenerate', 'fork', 'compact', 'reopen', 'crash'];

export function treeModel(start: StartKind, runs: number): void {
  async function follows(steps): Promise<void> {
    let serial = 0;
    let stalled: ReturnType<typeof deferred> | undefined;
    const reply = ({ messages }) => {
      if (stalled) return (stalled.resolve(), never());
      const last = messages.at(-1);
      const wantsCall = last.role === 'user' && textOf(last).startsWith('call');
      return wantsCall ? calls({ name: 'a', id: `a${++serial}`, arguments: { serial } }) : `reply ${++serial}`;
    };
    // A summary names the messages that it stands for, so that one from another branch shows.
    const summariser = scriptedModel(
      ({ messages }) =>
        `SUMMARY ${JSON.stringify(messages)
          .match(/(prompt|call) \d+/g)
          ?.join()}`,
    );
    const opened = await start(reply, { tools: [spyTool('a')], ...compaction({ model: summariser }) });
    let { agent } = opened;
    let isFork = false;
    let nodes: Node[] = [];
    let end: Node | undefined;

    function grow({ messages }): void {
      for (const message of messages) {
        end = { id: message.id, role: message.role, text: textOf(message), parent: end };
        nodes.push(end);
      }
      const path = pathTo(end).map(({ text }) => text);
      const mentioned = JSON.stringify(opened.model.requests.at(-1).messages).match(/(prompt|call) \d+/g);
      expect(new Set(mentioned)).toEqual(new Set(path.filter((text) => /^(prompt|call)/.test(text))));
    }

    for (const [at, { verb, pick }] of steps.entries()) {
      const node = nodes[pick % nodes.length];
      const splits = (last?: Node) =>
        nodes.some(({ parent, role }) => last && parent === last && role === 'toolResult');
      const input = pathTo(end).findLast(({ role }) => role === 'user');
      if (verb === 'prompt' || verb === 'call') grow(await agent.prompt(`${verb} ${at}`));
      else if (verb === 'compact') expect((await agent.compact()).reason).toBe('completed');
      else if (verb === 'reopen' && !isFork) agent = await opened.reopen();
      else if (verb === 'crash' && !isFork && opened.crash) {
        stalled = deferred();
        void agent.prompt(`prompt ${at}`).catch(() => {});
        await stalled.promise;
        stalled = undefined;
        agent = await opened.crash();
        grow(await agent.continue());
      } else if (verb === 'regenerate' && input) {
        end = input;
        grow(await agent.regenerate());
      } else if (node && ['rewind', 'switch', 'fork'].includes(verb)) {
        const last = verb === 'switch' ? node : node.parent;
        const act = { rewind: () => agent.rewind(node.id), switch: () => agent.switchTo(node.id) }[verb];
        const done = act ? act() : forkOf(agent, { before: node.id });
        if (splits(last)) await expect(done).rejects.toMatchObject({ code: 'splits_call' });
        else {
          agent = (await done) ?? agent;
          end = last;
          isFork ||= verb === 'fork';
          if (verb === 'fork') nodes = pathTo(end);
        }
      }
      const path = pathTo(end);
      expect(agent.state.messages.map((message) => [message.id, textOf(message)])).toEqual(
        path.map(({ id, text }) => [id, text]),
      );
      expect(agent.allMessages().map(({ id }) => id)).toEqual(nodes.map(({ id }) => id));
      const tips = nodes.filter((tip) => !nodes.some(({ parent }) => parent === tip));
      expect(agent.branches().map(({ id, partsAfter }) => [id, partsAfter])).toEqual(
        tips.map((tip) => [tip.id, pathTo(tip).findLast((shared) => path.includes(shared))?.id]),
      );
    }
  }

  test('random prompts, rewinds, switches, forks, compactions, crashes and reopenings follow a plain tree', async () => {
    const step = fc.record({ verb: fc.noBias(fc.constantFrom(...VERBS)), pick: fc.noBias(fc.nat(99)) });
    const steps = fc.array(step, { minLength: 12, maxLength: 24 });
    await fc.assert(fc.asyncProperty(steps, follows), { seed: 17, numRuns: runs, endOnFailure: true });
  });
}
