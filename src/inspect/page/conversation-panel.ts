// The conversation up to the moment shown, and what waits in the queues.

import type { Block, Branch } from '../trace.ts';
import type { AgentLog } from './agent-log.ts';
import { callDetails, longText, outputAt } from './call-view.ts';
import { button, div, html, idOf, part, set, setText, showRows, span, type Child, type Row } from './dom.ts';
import { amount, clip, detailOf, duration, inlineArguments, plural } from './format.ts';
import type { At, CallLog, Item, ReplyLog } from './logs.ts';
import { callStatus, countAt, ifPast, latest, toneOfEnding, type Tone } from './moment.ts';
import { breaksCache } from './request-panel.ts';
import type { Controls, View } from './view.ts';

const PAGE = 40;
const QUEUES = { steering: 'Steering', followUp: 'Follow-ups' };
const SOURCES: Record<string, string> = { steering: 'steering', followUp: 'follow-up' };

function notice(tone: Tone, title: string, text?: string): HTMLElement {
  return html('div', { class: 'notice', 'data-tone': tone }, html('b', {}, title), text && span('', clip(text, 2_000)));
}

const drawBlock = ({ type, text }: Block): HTMLElement =>
  longText(type === 'text' || type === 'thinking' ? type : 'code', text);

function streamedBlocks(reply: ReplyLog, at: number): Block[] {
  const blocks = new Map<number, Block>();
  for (const { index, kind, text } of reply.deltas.slice(0, countAt(reply.deltas, at)))
    blocks.set(index, { type: kind, text: (blocks.get(index)?.text ?? '') + text });
  // While it grows, the end of a long block is what there is to watch.
  return Array.from(blocks.values(), ({ type, text }) => ({
    type,
    text: text.length > 3_000 ? `…${text.slice(-3_000)}` : text,
  }));
}

function drawReply(reply: ReplyLog, end: ReplyLog['end'], at: number, link: Child): HTMLElement {
  const message = end?.type === 'message' ? end : undefined;
  const blocks = message?.blocks.filter(({ type }) => type !== 'toolCall') ?? streamedBlocks(reply, at);
  const { stopReason = 'stop', usage } = message ?? {};
  const facts = [
    stopReason !== 'stop' && stopReason !== 'toolUse' && stopReason,
    message?.rewritten && 'rewritten by afterReply',
    reply.start && end && duration(end.t - reply.start.t),
    usage?.total && `${amount(usage.input)} in, ${amount(usage.output)} out`,
  ];
  return div(
    `message assistant ${end ? (message ? '' : 'dropped') : 'streaming'}`,
    div('byline', span('role', 'assistant'), link, span('facts', facts.filter(Boolean).join(' · '))),
    ...blocks.map(drawBlock),
    message?.refusal && notice('wait', message.blocked ? 'Blocked by afterReply' : 'Refused', message.refusal),
    !end && blocks.length === 0 && div('text'),
  );
}

function drawEntry(entry: At<'message' | 'run_end' | 'note' | 'retry' | 'compaction_end' | 'crash'>): HTMLElement {
  switch (entry.type) {
    case 'message': {
      const source = entry.queue && span('source', SOURCES[entry.queue] ?? entry.queue);
      return div('message user', div('byline', span('role', entry.role), source), ...entry.blocks.map(drawBlock));
    }
    case 'retry':
      return notice('wait', `Attempt ${entry.attempt} in ${duration(entry.delayMs)}`, entry.error);
    case 'note':
      return div('note', entry.step ? `${entry.step}. ${entry.text}` : entry.text);
    case 'crash':
      return notice('bad', 'The process crashed', 'What follows starts from what was stored.');
    case 'compaction_end':
      return notice(entry.isError ? 'bad' : 'busy', entry.isError ? 'Compaction failed' : 'Compacted', entry.text);
    default:
      return notice(toneOfEnding(entry.reason), `Run ended: ${entry.reason}`, detailOf(entry));
  }
}

function drawBranches(branches: Branch[]): HTMLElement {
  const drawBranch = ({ current, shared, messages }: Branch): HTMLElement => {
    const title = current ? 'In use' : `Parts after ${plural(shared, 'message')}`;
    const summary = html('summary', {}, span('role', title), span('about', clip(messages[0]?.text ?? '', 200)));
    const drawn = messages.map(({ role, text }) => div('message', span('role', role), longText('text', text)));
    return html('details', { class: 'branch' }, summary, ...drawn);
  };
  const summary = html('summary', {}, span('role', `${branches.length} branches`));
  return html('details', { class: 'branches' }, summary, ...branches.map(drawBranch));
}

/** The system prompt of the latest request, which hooks and a workflow may have added to. Before any, the agent's own. */
function systemPromptAt({ requests, descriptions }: AgentLog, at: number): string | undefined {
  const request = latest(requests.all, at);
  const described = latest(descriptions, at);
  return request && request.at > (described?.at ?? -1) ? requests.systemPromptOf(request) : described?.systemPrompt;
}

export class ConversationPanel {
  readonly #list = html('div', { class: 'messages', tabindex: 0, 'data-scrolls': '', 'aria-label': 'Messages' });
  readonly #usage = span('usage');
  readonly #queues = div('queues');
  readonly #branches = div('');
  readonly element = html(
    'section',
    { class: 'conversation' },
    div('bar', html('h2', { class: 'title' }, 'Conversation'), this.#usage),
    this.#list,
    this.#branches,
    this.#queues,
  );
  readonly #controls: Controls;
  #limit = PAGE;
  #shown = '';
  /** Someone who has scrolled up or unfolded a call is reading, and is left there. */
  #reading = false;

  constructor(controls: Controls) {
    this.#controls = controls;
    const list = this.#list;
    list.addEventListener('scroll', () => (this.#reading = list.scrollHeight - list.scrollTop - list.clientHeight > 8));
    list.addEventListener('click', ({ target }) => {
      if ((target as Element).closest('summary, .link')) this.#reading = list.scrollHeight > list.clientHeight;
    });
  }

  show(view: View): void {
    const { agent, at, session, following } = view;
    const list = this.#list;
    const items: Item[] = [];
    let earlier = latest(agent.threads, at)?.last;
    for (; earlier && items.length < this.#limit; earlier = earlier.before) items.push(earlier.item);
    const prompt = systemPromptAt(agent, at);
    const dropped = `The ${amount(session.dropped)} oldest entries were dropped to bound memory.`;

    const shown = `${idOf(agent)} ${following || at}`;
    if (shown !== this.#shown) this.#reading = false;
    this.#shown = shown;
    showRows(list, [
      prompt ? { key: `system ${prompt}`, make: () => this.#systemPrompt(prompt) } : undefined,
      session.dropped > 0 && { key: dropped, make: () => div('quiet', dropped) },
      earlier && this.#more(`${amount(earlier.count)} earlier`),
      items.length === 0 && { key: 'empty', make: () => div('quiet', 'No messages yet.') },
      ...items.toReversed().flatMap((item) => this.#rowsOf(item, view)),
    ]);
    const tree = latest(agent.branches, at);
    showRows(this.#branches, [
      tree && tree.branches.length > 1 && { key: `${idOf(tree)}`, make: () => drawBranches(tree.branches) },
    ]);
    this.#showQueues(view);
    if (!this.#reading) list.scrollTop = list.scrollHeight;

    const { input = 0, output = 0, cacheRead = 0 } = latest(agent.usage, at)?.total ?? {};
    setText(this.#usage, `${amount(input)} in · ${amount(output)} out`);
    set(this.#usage, 'title', `Tokens so far. Of the input, ${amount(cacheRead)} were read from the cache.`);
  }

  #systemPrompt(prompt: string): HTMLElement {
    const summary = html('summary', {}, span('role', 'system'), span('about', clip(prompt, 200)));
    return html('details', { class: 'system' }, summary, longText('text', prompt));
  }

  #more(what: string): Row {
    const showMore = (): void => {
      this.#limit *= 3;
      this.#controls.redraw();
    };
    return { key: what, make: () => button({ class: 'link' }, showMore, `Show more (${what})`) };
  }

  #rowsOf(item: Item, view: View): Row[] {
    const { at, agent } = view;
    if (item.type !== 'reply') return [{ key: `${idOf(item)}`, make: () => drawEntry(item) }];
    const end = ifPast(item.end, at);
    const key = `${idOf(item)} ${idOf(item.request)} ${end ? 'ended' : countAt(item.deltas, at)}`;
    const make = (): HTMLElement => drawReply(item, end, at, this.#requestLink(item, agent));
    const rows: Row[] = [{ key, make }];
    if (end?.type === 'retry') rows.push({ key: `${idOf(end)}`, make: () => drawEntry(end) });
    if (!end) return rows;
    rows.push(...item.calls.slice(0, this.#limit).map((call) => this.#callRow(call, view)));
    const hidden = item.calls.length - this.#limit;
    return hidden > 0 ? [...rows, { ...this.#more(`${amount(hidden)} calls`), key: `${key} ${hidden}` }] : rows;
  }

  #requestLink({ request, end }: ReplyLog, agent: AgentLog): Child {
    if (!request) return undefined;
    const open = (): void => {
      this.#controls.seek((end ?? request).at);
      this.#controls.open('request');
    };
    const isBroken = breaksCache(request, agent);
    const attributes = { class: 'link', 'data-tone': isBroken ? 'wait' : 'busy', title: 'What the model was sent' };
    return button(attributes, open, isBroken ? 'request · cache broken' : 'request');
  }

  #callRow(call: CallLog, view: View): Row {
    const { at, agent } = view;
    const make = (): HTMLElement => {
      const line = div('line', span('words', span('name'), span('about')), span('chip'));
      const card = html('details', { class: 'call' }, html('summary', {}, line, div('output')), div('details'));
      card.addEventListener('toggle', () => this.#controls.redraw());
      return card;
    };
    const update = (card: Element): void => {
      const { word, tone } = callStatus(call, agent, view);
      setText(part(card, 'name'), call.name);
      setText(part(card, 'about'), inlineArguments(call.args));
      setText(part(card, 'chip'), word);
      set(part(card, 'chip'), 'data-tone', tone);
      setText(part(card, 'output'), clip(outputAt(call, at)?.text ?? '', 300));
      if (!card.hasAttribute('open')) return;
      const links = agent.childrenOf(call, at).map((child) => ({
        key: `${idOf(child)}`,
        make: () => button({ class: 'link' }, () => this.#controls.select(child), 'Show the nested agent'),
      }));
      showRows(part(card, 'details'), [...callDetails(call, at), ...links]);
    };
    return { key: `${idOf(call)}`, make, update };
  }

  #showQueues({ agent, at }: View): void {
    const waiting = agent.queued.filter((input) => input.at <= at && at < input.until);
    const rows = Object.entries(QUEUES).map(([queue, title]): Row => {
      const inputs = waiting.filter((input) => input.queue === queue);
      const texts = inputs.slice(0, PAGE).map(({ text }) => html('li', { title: clip(text, 1_000) }, clip(text, 200)));
      const heading = div('line', span('title', title), span('count', `${inputs.length}`));
      const attributes = { class: 'queue', 'data-queue': queue, 'data-waiting': inputs.length > 0 ? '' : undefined };
      return {
        key: [queue, ...inputs.map(idOf)].join(),
        make: () => html('div', attributes, heading, html('ol', {}, ...texts)),
      };
    });
    showRows(this.#queues, rows);
  }
}
