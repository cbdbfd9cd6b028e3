// The actor tree: each agent, its run, that run's latest tool actors, and the agents nested in those.

import { outputAt } from './call-view.ts';
import { button, div, html, idOf, set, showRows, span, type Row } from './dom.ts';
import { amount, clip, inlineArguments } from './format.ts';
import { callStatus, ifPast, isOver, latest, statusAt, toneOfEnding, toneOfState, toolsAt, visitAt } from './moment.ts';
import type { Tone } from './moment.ts';
import type { ActorLog, AgentLog } from './session.ts';
import type { Controls, View } from './view.ts';

const PAGE = 50;

interface Line {
  kind: 'agent' | 'run' | 'tool';
  agent: AgentLog;
  tool?: ActorLog;
  depth: number;
  name: string;
  about: string;
  output?: string;
  word: string;
  tone: Tone;
}

const isUnder = (agent: AgentLog | undefined, ancestor: AgentLog): boolean =>
  agent !== undefined && (agent === ancestor || isUnder(agent.parent, ancestor));

/** A folded agent speaks for its run too, so that one that waits or has failed stands out in the list. */
function agentStatus(agent: AgentLog, at: number, isOpen: boolean): Pick<Line, 'word' | 'tone'> {
  if (ifPast(agent.unwatched, at)) return { word: 'unwatched', tone: 'idle' };
  const word = (isOpen ? visitAt(agent.root, at) : statusAt(agent, at))?.state.split('.')[0] ?? '';
  const reason = !isOpen && word === 'idle' && ifPast(latest(agent.runs, at)?.end, at)?.reason;
  if (reason && toneOfEnding(reason) !== 'good') return { word: reason, tone: toneOfEnding(reason) };
  return { word, tone: toneOfState(word) };
}

export class ActorsPanel {
  readonly #list = div('tree');
  readonly element = html('section', { class: 'actors' }, html('h2', { class: 'title' }, 'Actors'), this.#list);
  readonly #controls: Controls;
  #limit = PAGE;
  #selected = '';

  constructor(controls: Controls) {
    this.#controls = controls;
  }

  show(view: View): void {
    const roots = view.session.roots.filter(({ at }) => at <= view.at);
    const shown = roots.filter((root, index) => index >= roots.length - this.#limit || isUnder(view.agent, root));
    const rows = shown.flatMap((root) => this.#agentRows(root, 0, view));
    showRows(this.#list, [...this.#more(roots.length - shown.length, 'agents'), ...rows]);
    const selected = `${idOf(view.agent)} ${idOf(view.tool)}`;
    if (selected !== this.#selected)
      [...this.#list.querySelectorAll('[aria-pressed=true]')].at(-1)?.scrollIntoView({ block: 'nearest' });
    this.#selected = selected;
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
    const about = latest(agent.descriptions, at)?.model ?? '';
    const rows = [
      this.#row({ kind: 'agent', agent, depth, name: agent.name, about, ...agentStatus(agent, at, isOpen) }, view),
    ];
    const visit = visitAt(run, at);
    if (!isOpen || !run || !visit) return rows;

    const reason = isOver(visit, at) ? ifPast(run.end, at)?.reason : undefined;
    const state = visit.state.split('.')[0] ?? '';
    const status = reason ? { word: reason, tone: toneOfEnding(reason) } : { word: state, tone: toneOfState(state) };
    rows.push(this.#row({ kind: 'run', agent, depth: depth + 1, name: 'run', about: '', ...status }, view));
    const tools = toolsAt(run, at);
    // In a wide batch, the calls that are still open are the ones that hold the run up.
    const isDone = (tool: ActorLog): number => Number(visitAt(tool, at)?.final === true);
    const chosen = new Set(tools.toSorted((a, b) => isDone(a) - isDone(b)).slice(0, this.#limit));
    const shown = tools.filter((tool) => chosen.has(tool) || tool === view.tool);
    for (const tool of shown) {
      const { call } = tool;
      if (!call) continue;
      const output = clip(outputAt(call, at)?.text ?? '', 200);
      const line = { name: call.name, about: inlineArguments(call.args), output, ...callStatus(call, at) };
      rows.push(this.#row({ kind: 'tool', agent, tool, depth: depth + 2, ...line }, view));
      for (const child of call.children) if (child.at <= at) rows.push(...this.#agentRows(child, depth + 3, view));
    }
    return [...rows, ...this.#more(tools.length - shown.length, 'calls')];
  }

  #row({ kind, agent, tool, depth, name, about, output, word, tone }: Line, view: View): Row {
    const pressed = kind === 'tool' ? tool === view.tool : kind === 'agent' && agent === view.agent;
    const make = (): HTMLElement => {
      const chip = span('chip', word);
      set(chip, 'data-tone', tone);
      const element = button(
        { class: 'actor', 'data-actor': kind, 'data-depth': depth, 'aria-pressed': String(pressed) },
        () => this.#controls.select(agent, tool),
        div('line', span('name', name), span('about', about), chip),
        output && div('output', output),
      );
      element.style.setProperty('--depth', String(depth));
      return element;
    };
    return { key: [kind, idOf(agent), idOf(tool), name, about, output, word, pressed].join(), make };
  }
}
