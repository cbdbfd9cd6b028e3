// The conversation up to the moment shown, and what waits in the queues.

import type { Block } from '../trace.ts';
import { callDetails, longText, outputAt } from './call-view.ts';
import { button, div, html, idOf, set, setText, showRows, span, type Row } from './dom.ts';
import { amount, clip, duration, inlineArguments } from './format.ts';
import { callStatus, countAt, ifPast, latest, toneOfEnding, type Tone } from './moment.ts';
import type { At, CallLog, Item, ReplyLog } from './session.ts';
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

function drawReply(reply: ReplyLog, end: ReplyLog['end'], at: number): HTMLElement {
  const message = end?.type === 'message' ? end : undefined;
  const blocks = message?.blocks.filter(({ type }) => type !== 'toolCall') ?? streamedBlocks(reply, at);
  const { stopReason = 'stop', usage } = message ?? {};
  const facts = [
    stopReason !== 'stop' && stopReason !== 'toolUse' && stopReason,
    reply.start && end && duration(end.t - reply.start.t),
    usage?.total && `${amount(usage.input)} in, ${amount(usage.output)} out`,
  ];
  return div(
    `message assistant ${end ? (message ? '' : 'dropped') : 'streaming'}`,
    div('byline', span('role', 'assistant'), span('facts', facts.filter(Boolean).join(' · '))),
    ...blocks.map(drawBlock),
    !end && blocks.length === 0 && div('text'),
  );
}

function drawEntry(entry: At<'message' | 'run_end' | 'note' | 'retry'>): HTMLElement {
  switch (entry.type) {
    case 'message': {
      const source = entry.queue && span('source', SOURCES[entry.queue] ?? entry.queue);
      return div('message user', div('byline', span('role', entry.role), source), ...entry.blocks.map(drawBlock));
    }
    case 'retry':
      return notice('wait', `Attempt ${entry.attempt} in ${duration(entry.delayMs)}`, entry.error);
    case 'note':
      return div('note', entry.text);
    default:
      return notice(toneOfEnding(entry.reason), `Run ended: ${entry.reason}`, entry.detail);
  }
}

export class ConversationPanel {
  readonly #list = html('div', { class: 'messages', tabindex: 0, 'aria-label': 'Messages' });
  readonly #usage = span('usage');
  readonly #queues = div('queues');
  readonly element = html(
    'section',
    { class: 'conversation' },
    div('bar', html('h2', { class: 'title' }, 'Conversation'), this.#usage),
    this.#list,
    this.#queues,
  );
  readonly #controls: Controls;
  readonly #unfolded = new WeakSet<object>();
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
    const [first, last] = [countAt(agent.items, latest(agent.resets, at)?.at ?? -1), countAt(agent.items, at)];
    const from = Math.max(first, last - this.#limit);
    const prompt = latest(agent.descriptions, at)?.systemPrompt;
    const dropped = `The ${amount(session.dropped)} oldest entries were dropped to bound memory.`;

    const shown = `${idOf(agent)} ${following || at}`;
    if (shown !== this.#shown) this.#reading = false;
    this.#shown = shown;
    showRows(list, [
      prompt ? { key: `system ${prompt}`, make: () => this.#systemPrompt(prompt) } : undefined,
      session.dropped > 0 && { key: dropped, make: () => div('quiet', dropped) },
      from > first && this.#more(`${amount(from - first)} earlier`),
      first === last && { key: 'empty', make: () => div('quiet', 'No messages yet.') },
      ...agent.items.slice(from, last).flatMap((item) => this.#rowsOf(item, at)),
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

  #rowsOf(item: Item, at: number): Row[] {
    if (item.type !== 'reply') return [{ key: `${idOf(item)}`, make: () => drawEntry(item) }];
    const end = ifPast(item.end, at);
    const key = `${idOf(item)} ${end ? 'ended' : countAt(item.deltas, at)}`;
    const rows: Row[] = [{ key, make: () => drawReply(item, end, at) }];
    if (end?.type === 'retry') rows.push({ key: `${idOf(end)}`, make: () => drawEntry(end) });
    if (!end) return rows;
    rows.push(...item.calls.slice(0, this.#limit).map((call) => this.#callRow(call, at)));
    const hidden = item.calls.length - this.#limit;
    return hidden > 0 ? [...rows, { ...this.#more(`${amount(hidden)} calls`), key: `${key} ${hidden}` }] : rows;
  }

  #callRow(call: CallLog, at: number): Row {
    const { word, tone } = callStatus(call, at);
    const [output, details] = [outputAt(call, at), callDetails(call, at)];
    const children = call.children.filter((child) => child.at <= at);
    const make = (): HTMLElement => {
      const chip = html('span', { class: 'chip', 'data-tone': tone }, word);
      const summary = html(
        'summary',
        {},
        div('line', span('name', call.name), span('about', inlineArguments(call.args)), chip),
        output?.text && div('output', clip(output.text, 300)),
      );
      const body = div('details');
      const card = html('details', { class: 'call', open: this.#unfolded.has(call) ? '' : undefined }, summary, body);
      const links = children.map((child) =>
        button({ class: 'link' }, () => this.#controls.select(child), 'Show the nested agent'),
      );
      card.addEventListener('toggle', () => {
        this.#unfolded[card.open ? 'add' : 'delete'](call);
        body.replaceChildren(...details.map((row) => row.make()), ...links);
      });
      return card;
    };
    return { key: [word, children.length, ...details.map(({ key }) => key)].join(), make };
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
