// What the model was sent for the reply that is shown, and how that differs from the request before it.

import type { Usage } from '../../kernel/messages/messages.ts';
import type { Block } from '../trace.ts';
import type { AgentLog } from './agent-log.ts';
import { longText } from './call-view.ts';
import { button, div, html, icon, idOf, span, type Child } from './dom.ts';
import { amount, clip, indentedArguments, plural } from './format.ts';
import type { At, ReplyLog } from './logs.ts';
import { countAt } from './moment.ts';
import { differences, type Difference, type Part } from './request-log.ts';
import type { Controls, View } from './view.ts';

/** Of a longer stretch of parts that are all new, all gone or all the same, only both ends are drawn at first. */
const LONGEST_STRETCH = 24;
const SHOWN_AT_AN_END = 6;
const CONTEXT_CHARS = 400;

const ROLES: Record<string, string> = { toolResult: 'result of', system: 'system prompt' };
const STATUSES = { same: '', added: 'new', removed: 'removed', changed: 'changed' };
const TONES = { same: 'idle', added: 'good', removed: 'bad', changed: 'wait' };

const usageOf = (reply: ReplyLog | undefined): Usage | undefined =>
  reply?.end?.type === 'message' ? reply.end.usage : undefined;

/** The provider's cache holds a request from its start, so one that does more than add to the last breaks it. */
export const breaksCache = (request: At<'request'>, agent: AgentLog): boolean =>
  request.changedAt !== undefined || (agent.requests.before(request) ?? request).model !== request.model;

function textOfBlock({ type, name, text }: Block): string {
  if (type === 'toolCall') return `${name}(${text})`;
  return type === 'schema' ? indentedArguments(text) : text;
}

const textOf = ({ blocks }: Part): string => blocks.map(textOfBlock).join('\n');

/** The new text, with what lies between the start and the end that it shares with the old one marked. */
function drawChange(was: string, now: string): HTMLElement {
  let start = 0;
  while (start < was.length && was[start] === now[start]) start++;
  let end = 0;
  while (end < Math.min(was.length, now.length) - start && was.at(-1 - end) === now.at(-1 - end)) end++;
  // Whole words are easier to read.
  while (start > 0 && /\S/.test(now[start - 1] ?? '')) start--;
  while (end > 0 && /\S/.test(now.at(-end) ?? '')) end--;
  const lead = start > CONTEXT_CHARS ? `…${now.slice(start - CONTEXT_CHARS, start)}` : now.slice(0, start);
  const marked = (tag: 'del' | 'ins', text: string): Child =>
    text.length - end > start && html(tag, {}, clip(text.slice(start, text.length - end), 4_000));
  const tail = clip(now.slice(now.length - end), CONTEXT_CHARS);
  const element = div('text', lead, marked('del', was), marked('ins', now), tail);
  const showWhole = (): void => element.replaceWith(longText('text', now));
  if (now.length > CONTEXT_CHARS) element.append(button({ class: 'link' }, showWhole, 'Show it as it was sent'));
  return element;
}

function drawPart({ status, part, was }: Difference, isCompared: boolean): HTMLElement {
  if (!part) return div('quiet', 'A part that was dropped from the recording to bound memory.');
  const { role, name, isError, blocks } = part;
  const chip =
    isCompared && status !== 'same' && html('span', { class: 'chip', 'data-tone': TONES[status] }, STATUSES[status]);
  const title = [span('role', isError ? 'error of' : (ROLES[role] ?? role)), name && span('name', name)];
  const body = was
    ? [drawChange(textOf(was), textOf(part))]
    : blocks.map((block) => longText(/^(text|thinking)$/.test(block.type) ? block.type : 'code', textOfBlock(block)));
  const attributes = { class: 'part', 'data-role': role, 'data-status': isCompared ? status : 'same' };
  if (role === 'system' && !textOf(part) && !was) body.push(div('quiet', 'None.'));
  if (role !== 'tool') return html('div', attributes, div('line', span('words', ...title), chip), ...body);
  const about = span('about', clip(blocks[0]?.text ?? '', 200));
  const summary = html('summary', {}, div('line', span('words', ...title, about), chip));
  return html('details', { ...attributes, open: was && '' }, summary, ...body);
}

function drawParts(all: Difference[], isCompared: boolean): Element[] {
  const stretches: Difference[][] = [];
  for (const one of all) {
    const last = stretches.at(-1);
    if (last?.[0]?.status === one.status && one.part?.role !== 'system') last.push(one);
    else stretches.push([one]);
  }
  const draw = (some: Difference[]): HTMLElement[] => some.map((one) => drawPart(one, isCompared));
  return stretches.flatMap((stretch) => {
    if (stretch.length <= LONGEST_STRETCH) return draw(stretch);
    const middle = stretch.slice(SHOWN_AT_AN_END, -SHOWN_AT_AN_END);
    const more = button(
      { class: 'link' },
      () => more.replaceWith(...draw(middle)),
      `Show ${amount(middle.length)} more`,
    );
    return [...draw(stretch.slice(0, SHOWN_AT_AN_END)), more, ...draw(stretch.slice(-SHOWN_AT_AN_END))];
  });
}

function kindOf({ part }: Difference): string {
  if (part?.role === 'system') return 'system prompt';
  return part?.role === 'tool' ? 'tool' : 'message';
}

/** Such as "system prompt changed, 2 messages added". */
function countChanges(all: Difference[]): string {
  const words = ['tool', 'system prompt', 'message'].flatMap((kind) =>
    (['changed', 'removed', 'added'] as const).flatMap((status) => {
      const { length } = all.filter((one) => one.status === status && kindOf(one) === kind);
      return length === 0 ? [] : `${kind === 'system prompt' ? kind : plural(length, kind)} ${status}`;
    }),
  );
  return words.join(', ') || 'nothing changed';
}

function placeOf(all: Difference[], first: number): string {
  const kind = kindOf(all[first] as Difference);
  if (kind !== 'message') return kind === 'tool' ? `the tool ${all[first]?.part?.name}` : 'the system prompt';
  return `message ${all.slice(0, first).filter((one) => kindOf(one) === 'message').length + 1}`;
}

function drawVerdict(request: At<'request'>, before: At<'request'>, all: Difference[], usages: (Usage | undefined)[]) {
  const [usage, earlier] = usages;
  const changes = `Since request ${before.number}: ${countChanges(all)}.`;
  const first = all.findIndex(({ status }) => status !== 'same');
  let tone = 'wait';
  let cache: string;
  if (request.model !== before.model) cache = `The model was ${before.model}, whose cache this one does not share.`;
  else if (request.changedAt !== undefined && first >= 0)
    cache = `This breaks the provider's cache at ${placeOf(all, first)}: nothing from there on can be read from it.`;
  else if (request.thinkingLevel !== before.thinkingLevel)
    cache = `The thinking level was ${before.thinkingLevel ?? 'unset'}. With some providers that breaks the cache.`;
  else if (usage?.cacheRead === 0 && earlier && earlier.cacheRead + earlier.cacheWrite > 0)
    cache =
      'All of the earlier request is unchanged, yet the provider read nothing from its cache. It may have expired.';
  else {
    tone = 'good';
    cache = 'All of the earlier request is unchanged, so the cache is intact.';
  }
  return html('div', { class: 'notice', 'data-tone': tone }, html('b', {}, changes), span('', cache));
}

function tokenWords(usage: Usage | undefined): string {
  if (!usage?.total) return '';
  const { input, cacheRead, cacheWrite, output } = usage;
  const written = cacheWrite > 0 ? ` · ${amount(cacheWrite)} written to it` : '';
  return `${amount(input)} tokens in · ${amount(cacheRead)} read from the cache${written} · ${amount(output)} out`;
}

function whyNone({ agent, session }: View, reply: ReplyLog | undefined): string {
  if (agent.isStored) return 'A store keeps the history, and not the requests. Watch the agent to see those.';
  if (session.header.version < 2) return 'This trace was saved before requests were recorded.';
  if (!reply || !reply.end) return 'No request has been sent yet.';
  return 'This request was not recorded: it was sent before the watch began, by another process, or not at all.';
}

export class RequestPanel {
  readonly #bar = div('bar');
  readonly #body = html('div', { class: 'parts', tabindex: 0, 'data-scrolls': '', 'aria-label': 'The request' });
  readonly element = html('section', { class: 'request', 'aria-label': 'Request' }, this.#bar, this.#body);
  readonly #controls: Controls;
  #drawn = '';

  constructor(controls: Controls) {
    this.#controls = controls;
  }

  show(view: View): void {
    const { agent, at } = view;
    const index = Math.max(0, countAt(agent.replies, at) - 1);
    const reply = agent.replies[index];
    const drawn = [agent, reply, reply?.request, reply?.end].map(idOf).join();
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;

    const request = reply?.request;
    const facts = [
      request?.model,
      request?.thinkingLevel && `thinking: ${request.thinkingLevel}`,
      request?.toolChoice && `toolChoice: ${request.toolChoice}`,
    ];
    const arrow = (label: string, path: string, go: () => void): HTMLElement =>
      button({ class: 'square', title: label, 'aria-label': label }, go, icon(path));
    this.#bar.replaceChildren(
      arrow('Previous request', 'M10 4 5.5 8l4.5 4', () =>
        this.#controls.seek((agent.replies[index - 1] ?? reply)?.at),
      ),
      arrow('Next request', 'm6 4 4.5 4L6 12', () => this.#controls.step(1, 'turn')),
      html('h2', {}, request ? `Request ${request.number}` : 'Request'),
      span('about', facts.filter(Boolean).join(' · ')),
      span('tokens', tokenWords(usageOf(reply))),
    );
    if (request) this.#drawRequest(agent, request, [usageOf(reply), usageOf(agent.replies[index - 1])]);
    else this.#body.replaceChildren(div('quiet', whyNone(view, reply)));
  }

  #drawRequest({ requests }: AgentLog, request: At<'request'>, usages: (Usage | undefined)[]): void {
    const before = requests.before(request);
    const all = differences(before ? requests.numbersOf(before) : [], requests.numbersOf(request), requests.parts);
    const first = request.changedAt === undefined ? -1 : all.findIndex(({ status }) => status !== 'same');
    const isBroken = before !== undefined && first >= 0;
    const split = isBroken ? first : all.length;
    const isCompared = before !== undefined;
    const mark = div('cache-break', 'The cache breaks here');
    const rows = [
      ...drawParts(all.slice(0, split), isCompared),
      isBroken && mark,
      ...drawParts(all.slice(split), true),
    ];
    const verdict = before && drawVerdict(request, before, all, usages);
    this.#body.replaceChildren(...[verdict, ...rows].filter((row) => row instanceof Element));
    this.#body.scrollTop = 0;
  }
}
