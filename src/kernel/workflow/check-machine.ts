// Refuses a machine that cannot be a workflow, as far as that can be seen without running it.

import { pathToStateValue, type AnyStateMachine, type AnyStateNode, type StateValue } from 'xstate';
import { isObject } from '../json.ts';
import { THINKING_LEVELS } from '../model/model.ts';
import { toolsBelow, type Tool } from '../tools/tool.ts';
import { conflictIn } from './conflicts.ts';
import {
  actionsOf,
  ancestorsOf,
  doesSomething,
  EVERY_TOOL,
  metaOf,
  nameOf,
  referenceIn,
  statesFrom,
  toolsIn,
  toolsOfferedBy,
  transitionsOf,
} from './rules.ts';

const META_KEYS = ['tools', 'systemPrompt', 'model', 'thinkingLevel'];
const LIKE_A_META_KEY = /^((allowed|active)?_?tools?|system_?prompts?|models?|thinking_?(level)?)$/i;
const TRANSITION_KEYS = ['target', 'guard', 'actions', 'reenter', 'description', 'meta'];
const DO_IT_ELSEWHERE = 'Do that in a tool or a listener, and tell the workflow with send().';

const wordsFor = (node: AnyStateNode): string => (node.parent ? `state "${nameOf(node)}"` : 'root state');

function refuse(node: AnyStateNode, problem: string): never {
  throw new TypeError(`The workflow's ${wordsFor(node)} ${problem}`);
}

/** XState would take its promise for a yes, or for no change. */
const isAsync = (given: unknown): boolean => Object.prototype.toString.call(given) === '[object AsyncFunction]';

function checkAction(node: AnyStateNode, given: unknown): void {
  const name = referenceIn(given);
  const action = (name === undefined ? given : node.machine.implementations.actions[name]) as
    | { type?: string; delay?: unknown; assignment?: unknown }
    | undefined;
  if (!action) refuse(node, `uses the action "${name}", which setup() does not define.`);
  if (isAsync(action.assignment)) refuse(node, `has an async assign, but a workflow cannot wait. ${DO_IT_ELSEWHERE}`);
  if (action.type === 'xstate.assign') return;
  if (action.type === 'xstate.raise' && action.delay === undefined) return;
  const builtIn = action.type === 'xstate.raise' ? 'raise with a delay' : action.type?.replace('xstate.', '');
  const what = [name && `"${name}"`, `(${builtIn ?? 'a function'})`].filter(Boolean).join(' ');
  refuse(node, `has the action ${what}, but a workflow can only assign and raise. ${DO_IT_ELSEWHERE}`);
}

/** Whether `stateIn(value)` can ever be true below this state. */
function hasState(node: AnyStateNode, value: StateValue): boolean {
  // A backslash makes a dot part of a key.
  if (typeof value === 'string' && value.includes('\\')) return true;
  const parsed = typeof value === 'string' ? pathToStateValue(value.split('.')) : value;
  const children = typeof parsed === 'string' ? { [parsed]: {} } : parsed;
  return Object.entries(children).every(
    ([key, inner = {}]) => Object.hasOwn(node.states, key) && hasState(node.states[key] as AnyStateNode, inner),
  );
}

function checkStateIn(node: AnyStateNode, value: StateValue): void {
  const { machine } = node;
  // This throws for an id that no state has.
  if (typeof value === 'string' && value.startsWith('#')) machine.getStateNodeById(value);
  else if (!hasState(machine.root, value))
    refuse(
      node,
      `has stateIn(${JSON.stringify(value)}), but there is no such state. Name it from the root, or by #id.`,
    );
}

function checkGuard(node: AnyStateNode, given: unknown): void {
  const name = referenceIn(given);
  const guard: unknown = name === undefined ? given : node.machine.implementations.guards[name];
  if (!guard) refuse(node, `uses the guard "${name}", which setup() does not define.`);
  if (typeof guard !== 'function') return;
  if (isAsync(guard)) refuse(node, `has an async guard, but a workflow cannot wait. ${DO_IT_ELSEWHERE}`);
  // What `and`, `or`, `not` and `stateIn` were given.
  const { guards = [], stateValue } = guard as { guards?: unknown[]; stateValue?: StateValue };
  for (const inner of guards) checkGuard(node, inner);
  if (stateValue !== undefined) checkStateIn(node, stateValue);
}

/** XState ignores a field that it does not know, so a misspelt guard would allow every call. */
function checkTransitionKeys(node: AnyStateNode): void {
  const { on = {}, always, onDone } = node.config;
  const transitions: unknown[] = [...Object.values(on), always, onDone].flat();
  const unknown = transitions
    .filter(isObject)
    .flatMap((transition) => Object.keys(transition))
    .find((key) => !TRANSITION_KEYS.includes(key));
  if (unknown) refuse(node, `has a transition with "${unknown}". Use only: ${TRANSITION_KEYS.join(', ')}.`);
}

function checkMeta(node: AnyStateNode): void {
  const meta = metaOf(node);
  const { tools = [], systemPrompt = '', model, thinkingLevel } = meta;
  // Fields of the user's own are welcome, but a misspelt one would silently do nothing.
  const misspelt = Object.keys(meta).find((key) => LIKE_A_META_KEY.test(key) && !META_KEYS.includes(key));
  if (misspelt) refuse(node, `has meta.${misspelt}. Use one of: ${META_KEYS.join(', ')}.`);
  if (!Array.isArray(tools) || tools.some((name) => typeof name !== 'string'))
    refuse(node, 'needs an array of tool names as meta.tools.');
  if (typeof systemPrompt !== 'string' && typeof systemPrompt !== 'function')
    refuse(node, 'needs a string, or a function of the context, as meta.systemPrompt.');
  if (model !== undefined && typeof model?.stream !== 'function')
    refuse(node, 'needs a model, such as anthropic(id) or openai(id), as meta.model.');
  if (thinkingLevel !== undefined && !THINKING_LEVELS.includes(thinkingLevel))
    refuse(node, `needs one of "${THINKING_LEVELS.join('", "')}" as meta.thinkingLevel.`);
}

/** XState takes only the innermost transition for an event, so an ancestor's would not count the call. */
function checkShadowing(node: AnyStateNode): void {
  const own = [...toolsIn(node, 'call').map((tool) => `call.${tool}`), ...(node.transitions.has('*') ? ['*'] : [])];
  for (const ancestor of ancestorsOf(node))
    for (const tool of toolsIn(ancestor, 'call')) {
      const theirs = `call.${tool}`;
      // A guard on every call is asked whichever transition is taken, so nothing of it can be lost.
      const rules = ancestor.transitions.get(theirs) ?? [];
      const onlyGuards = rules.some(({ guard }) => guard) && !rules.some(doesSomething);
      if (tool === EVERY_TOOL && onlyGuards) continue;
      const shadow = own.find((event) => tool === EVERY_TOOL || event === theirs || event.endsWith('*'));
      if (shadow)
        refuse(
          node,
          `has "${shadow}", which would shadow "${theirs}" of the ${wordsFor(ancestor)}. Put the two in parallel regions, where both apply, or join them in one state.`,
        );
    }
}

function checkRegions(node: AnyStateNode): void {
  const conflict = conflictIn(node);
  if (!conflict) return;
  const { taken, dropped } = conflict;
  refuse(
    dropped.source,
    `has "${dropped.eventType}", which XState would drop for "${taken.eventType}" of the ${wordsFor(taken.source)}, because one of them leaves its region. Let that one raise an event, and leave on that event.`,
  );
}

export function checkMachine(machine: AnyStateMachine): void {
  for (const node of statesFrom(machine.root)) {
    if (node.invoke.length > 0) refuse(node, `has "invoke", but a workflow runs no actors. ${DO_IT_ELSEWHERE}`);
    if (node.after.length > 0)
      refuse(node, 'has "after", but a workflow keeps no timers. Keep the time yourself, and tell it with send().');
    for (const action of actionsOf(node)) checkAction(node, action);
    for (const [{ guard }] of transitionsOf(node)) if (guard) checkGuard(node, guard);
    for (const [event, candidates] of node.transitions)
      if (candidates.length === 0) refuse(node, `has an empty array for "${event}". To forbid the event, write {}.`);
    checkMeta(node);
    checkTransitionKeys(node);
    checkShadowing(node);
    checkRegions(node);
  }
}

const toolsJudgedBy = (node: AnyStateNode): string[] =>
  (['call', 'result', 'failure'] as const).flatMap((kind) => toolsIn(node, kind));

const names = (tools: readonly string[], tool: string): boolean => tools.includes(tool) || tools.includes(EVERY_TOOL);

/** A tool is guarded if a transition is about it, or if it is not offered everywhere that `parent` is. */
function isGuarded(states: readonly AnyStateNode[], tool: string, parent: string): boolean {
  if (states.some((node) => names(toolsJudgedBy(node), tool))) return true;
  const offersTool = (node: AnyStateNode): boolean => names(toolsOfferedBy(node), tool);
  return states.some((node) => names(toolsOfferedBy(node), parent) && ![node, ...ancestorsOf(node)].some(offersTool));
}

export function checkTools(machine: AnyStateMachine, tools: readonly Tool[]): void {
  const states = statesFrom(machine.root);
  const known = new Set(tools.map(({ name }) => name));
  for (const node of states)
    for (const name of [...(metaOf(node).tools ?? []), ...toolsJudgedBy(node)])
      if (name !== EVERY_TOOL && !known.has(name))
        refuse(node, `names the tool "${name}", which the agent does not have. Its tools: ${[...known].join(', ')}.`);
  for (const parent of tools)
    for (const { name } of toolsBelow(parent))
      if (known.has(name) && isGuarded(states, name, parent.name))
        throw new TypeError(
          `The agent that "${parent.name}" runs has the tool "${name}", which the workflow guards, and the workflow does not see a nested agent's calls. Take the tool from the nested agent, or give it another name and a workflow of its own there.`,
        );
}
