// Breakpoints belong to the page that has set them, and end with it, so that no agent waits for a page that is gone.

import { isObject } from '../../kernel/json.ts';
import type { Brake, Breakpoints } from './brake.ts';

const ACTIONS = ['pause', 'step', 'continue'] as const;

/** What a page may ask for. A breakpoint is `request`, `tool <name>` or `state <chart> <path>`. */
export interface Command {
  /** In place of those that the page had. */
  breakpoints?: string[];
  action?: (typeof ACTIONS)[number];
  /** The agent that the action is for, by its number in the trace. */
  agent?: number | undefined;
}

export function toCommand(given: unknown): Command {
  if (!isObject(given)) throw new TypeError('A command must be a JSON object.');
  const { breakpoints = [], action, agent } = given;
  if (!Array.isArray(breakpoints) || breakpoints.some((one) => typeof one !== 'string'))
    throw new TypeError('"breakpoints" must be a list of strings.');
  if (action !== undefined && (!ACTIONS.includes(action as never) || typeof agent !== 'number'))
    throw new TypeError(`"action" must be one of ${ACTIONS.join(', ')}, and needs the number of an "agent".`);
  return given;
}

export class Debugger implements Breakpoints {
  readonly #pages = new Map<string, Set<string>>();
  // Weak, so that an agent which is watched can still be collected. One that is paused is kept by its own timer.
  readonly #brakes = new Map<number, WeakRef<Brake>>();
  readonly #collected = new FinalizationRegistry<number>((agent) => this.#brakes.delete(agent));

  get hasPage(): boolean {
    return this.#pages.size > 0;
  }

  has(breakpoint: string): boolean {
    return [...this.#pages.values()].some((breakpoints) => breakpoints.has(breakpoint));
  }

  add(agent: number, brake: Brake): void {
    this.#brakes.set(agent, new WeakRef(brake));
    this.#collected.register(brake, agent);
  }

  openPage(page: string): void {
    this.#pages.set(page, new Set());
  }

  closePage(page: string): void {
    this.#pages.delete(page);
    if (this.hasPage) return;
    for (const brake of this.#brakes.values()) brake.deref()?.release();
  }

  closeAllPages(): void {
    for (const page of this.#pages.keys()) this.closePage(page);
  }

  /** False if that page is not open. */
  obey(page: string, { breakpoints, action, agent = 0 }: Command): boolean {
    if (!this.#pages.has(page)) return false;
    if (breakpoints) this.#pages.set(page, new Set(breakpoints));
    const brake = this.#brakes.get(agent)?.deref();
    if (action === 'pause') brake?.pause('its next step');
    else if (action) brake?.release(action === 'step');
    return true;
  }
}
