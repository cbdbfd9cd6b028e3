// The actor tree: each agent, its run, that run's latest tool actors, and the agents nested in those.

import type { AgentLog, Failure } from './agent-log.ts';
import { outputAt } from './call-view.ts';
import { button, div, html, idOf, part, reveal, set, setText, showRows, span, type Row } from './dom.ts';
import { amount, clip, inlineArguments, plural } from './format.ts';
import type { ActorLog } from './logs.ts';
import {
  callStatus,
  countAt,
  ifPast,
  isOver,
  latest,
  openStay,
  statusAt,
  toneOfEnding,
  toneOfState,
  toolsAt,
  visitAt,
  type Tone,
} from './moment.ts';
import type { Controls, View } from './view.ts';

const PAGE = 50;
/** With more agents than this, the list gets more room and a search field. */
const MANY = 5;

interface Line {
  kind: 'agent' | 'run' | 'tool';
  agent: AgentLog;
  tool?: ActorLog;
  depth: number;
  name: string;
  about: string;
  output?: string;
  failures?: Failure[];
  word: string;
  tone: Tone;
}

type Filter = 'failed' | 'waiting';

const isUnder = (agent: AgentLog | undefined, ancestor: AgentLog): boolean =>
  agent !== undefined && (agent === ancestor || isUnder(agent.parent, ancestor));

/** A folded agent speaks for its run too, so that one that waits or has failed stands out in the list. */
function agentStatus(agent: AgentLog, at: number, isOpen: boolean): Pick<Line, 'word' | 'tone'> {
  if (ifPast(agent.unwatched, at)) return { word: 'unwatched', tone: 'idle' };
  if (openStay(agent.pauses, at)) return { word: 'paused', tone: 'wait' };
  const word = (isOpen ? visitAt(agent.root, at) : statusAt(agent, at))?.state.split('.')[0] ?? '';
  const reason = !isOpen && word === 'idle' && latest(agent.endings, at)?.reason;
  if (reason && toneOfEnding(reason) !== 'good') return { word: reason, tone: toneOfEnding(reason) };
  return { word, tone: toneOfState(word) };
}

const FILTERS: Record<Filter, (agent: AgentLog, at: number) => boolean> = {
  failed: (agent, at) => countAt(agent.failures, at) > 0,
  waiting: (agent, at) => /^(awaiting|paused|interrupted)/.test(agentStatus(agent, at, false).word),
};

function failureWords(failures: Failure[], agent: AgentLog): string {
  const own = failures.filter((failure) => failure.agent === agent).length;
  const nested = failures.length - own;
  const words = [own > 0 && plural(own, 'failed run'), nested > 0 && plural(nested, 'failed nested agent')];
  return words.filter(Boolean).join(', ');
}

export class ActorsPanel {
  readonly #list = html('div', { class: 'tree' });
  readonly #search = html('input', { type: 'search', placeholder: 'Find', 'aria-label': 'Find an agent' });
  readonly #filters = span('filters');
  readonly #title = html('h2', { class: 'title' });
  readonly element = html(
    'section',
    { class: 'actors' },
    div('bar', this.#title, this.#filters, this.#search),
    this.#list,
  );
  readonly #controls: Controls;
  #filter: Filter | undefined;
  #limit = PAGE;
  #selected = '';

  constructor(controls: Controls) {
    this.#controls = controls;
    this.#search.addEventListener('input', () => controls.redraw());
  }

  show(view: View): void {
    const { agent, at, session } = view;
    // A stored conversation has a clock of its own, so a moment elsewhere says nothing of it.
    const viewOf = (root: AgentLog): View => (root.timeline === agent.timeline ? view : { ...view, at: Infinity });
    const all = session.roots.filter((root) => root.at <= at || root.timeline !== agent.timeline);
    const passing = (filter: Filter): AgentLog[] => all.filter((root) => FILTERS[filter](root, viewOf(root).at));
    const sought = this.#search.value.trim().toLowerCase();
    const roots = (this.#filter ? passing(this.#filter) : all).filter(({ name }) =>
      name.toLowerCase().includes(sought),
    );
    const shown = roots.filter((root, index) => index >= roots.length - this.#limit || isUnder(agent, root));
    showRows(this.#list, [
      ...this.#more(roots.length - shown.length, 'agents'),
      ...shown.flatMap((root) => this.#agentRows(root, 0, viewOf(root))),
      roots.length === 0 && all.length > 0 && { key: 'none', make: () => div('quiet', 'No agent matches.') },
    ]);

    setText(this.#title, all.length > 1 ? plural(all.length, 'agent') : 'Actors');
    set(this.element, 'data-many', all.length > MANY && '');
    set(this.#search, 'hidden', all.length <= MANY && !sought && '');
    const filters = all.length > 1 ? (['failed', 'waiting'] as const) : [];
    showRows(
      this.#filters,
      filters.map((filter) => this.#filterButton(filter, passing(filter).length)),
    );
    const selected = `${idOf(agent)} ${idOf(view.tool)}`;
    if (selected !== this.#selected) reveal(this.#list, [...this.#list.querySelectorAll('[aria-pressed=true]')].at(-1));
    this.#selected = selected;
  }

  #filterButton(filter: Filter, count: number): Row | false {
    const toggle = (): void => {
      this.#filter = this.#filter === filter ? undefined : filter;
      this.#controls.redraw();
    };
    const attributes = { class: 'chip', 'data-filter': filter, 'data-tone': filter === 'failed' ? 'bad' : 'wait' };
    const update = (element: Element): void => {
      setText(element, `${amount(count)} ${filter}`);
      set(element, 'aria-pressed', String(this.#filter === filter));
    };
    const make = (): HTMLElement => button({ ...attributes, title: 'Show only these' }, toggle);
    return (count > 0 || this.#filter === filter) && { key: filter, make, update };
  }

  #more(count: number, what: string): Row[] {
    const showMore = (): void => {
      this.#limit *= 4;
      this.#controls.redraw();
    };
    const label = `${amount(count)} more ${what}`;
    return count > 0 ? [{ key: label, make: () => button({ class: 'link' }, showMore, label) }] : [];
  }

  #agentRows(agent: AgentLog, depth: number, view: View): Row[] {
    const { at } = view;
    const run = latest(agent.runs, at);
    const isOpen = depth > 0 || isUnder(view.agent, agent);
    const about = agent.isStored ? 'stored' : (latest(agent.descriptions, at)?.model ?? '');
    const failures = agent.failures.slice(0, countAt(agent.failures, at));
    const line = { agent, depth, name: agent.name, about, failures, ...agentStatus(agent, at, isOpen) };
    const rows = [this.#row({ kind: 'agent', ...line }, view)];
    const visit = visitAt(run, at);
    if (!isOpen || !run || !visit) return rows;

    const reason = isOver(visit, at) ? ifPast(run.end, at)?.reason : undefined;
    const state = visit.state.split('.')[0] ?? '';
    const status = reason ? { word: reason, tone: toneOfEnding(reason) } : { word: state, tone: toneOfState(state) };
    rows.push(this.#row({ kind: 'run', agent, depth: depth + 1, name: 'run', about: '', ...status }, view));
    return [...rows, ...this.#toolRows(agent, toolsAt(run, at), depth + 2, view)];
  }

  #toolRows(agent: AgentLog, tools: ActorLog[], depth: number, view: View): Row[] {
    const { at } = view;
    // In a wide batch, the calls that are still open are the ones that hold the run up.
    const isDone = (tool: ActorLog): number => Number(visitAt(tool, at)?.final === true);
    const chosen = new Set(tools.toSorted((a, b) => isDone(a) - isDone(b)).slice(0, this.#limit));
    const shown = tools.filter((tool) => chosen.has(tool) || tool === view.tool);
    const rows = shown.flatMap((tool) => {
      const { call } = tool;
      if (!call) return [];
      const output = clip(outputAt(call, at)?.text ?? '', 200);
      const line = { name: call.name, about: inlineArguments(call.args), output, ...callStatus(call, agent, view) };
      const children = agent.childrenOf(call, at);
      return [
        this.#row({ kind: 'tool', agent, tool, depth, ...line }, view),
        ...children.flatMap((child) => this.#agentRows(child, depth + 1, view)),
      ];
    });
    return [...rows, ...this.#more(tools.length - shown.length, 'calls')];
  }

  #row({ kind, agent, tool, depth, name, about, output, failures = [], word, tone }: Line, view: View): Row {
    const choose = ({ target }: Event): void => {
      const failure = (target as Element).closest('.failures') ? agent.failures.at(-1) : undefined;
      this.#controls.select(failure?.agent ?? agent, tool);
      if (failure) this.#controls.seek(failure.at);
      // In a narrow window, the call's chart and arguments are above this list.
      if (tool) scrollTo(0, 0);
    };
    const make = (): HTMLElement => {
      const mark = html('span', { class: 'failures', 'data-tone': 'bad', title: 'Go to the latest' });
      const line = div('line', span('words', span('name'), span('about'), mark), span('chip'));
      const element = button({ class: 'actor', 'data-actor': kind, 'data-depth': depth }, choose, line, div('output'));
      element.style.setProperty('--depth', String(depth));
      return element;
    };
    const update = (element: Element): void => {
      const isPressed = kind === 'tool' ? tool === view.tool : kind === 'agent' && agent === view.agent;
      set(element, 'aria-pressed', String(isPressed));
      const texts = { name, about, output, chip: word, failures: failureWords(failures, agent) };
      for (const [field, text = ''] of Object.entries(texts)) setText(part(element, field), text);
      set(part(element, 'chip'), 'data-tone', tone);
    };
    return { key: [kind, idOf(agent), idOf(tool)].join(), make, update };
  }
}
