// When transitions of two regions would leave the same state, XState takes the first and drops the other without a word.
// For a call, that would lose what the second region does about it.

import type { AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { ancestorsOf, EVERY_TOOL, rulesFor, statesFrom, toolsIn } from './rules.ts';

export interface Conflict {
  taken: AnyTransitionDefinition;
  dropped: AnyTransitionDefinition;
}

const isBelow = (node: AnyStateNode, ancestor: AnyStateNode): boolean => ancestorsOf(node).includes(ancestor);

const targetsOf = ({ target }: AnyTransitionDefinition): readonly AnyStateNode[] => target ?? [];

/** The transitions with a target that a call may take in a region. `EVERY_TOOL` stands for a tool that none names. */
const movesIn = (region: AnyStateNode, tool: string): AnyTransitionDefinition[] =>
  statesFrom(region)
    .flatMap((node) => rulesFor(node, tool) ?? node.transitions.get('*') ?? [])
    .filter((move) => targetsOf(move).length > 0);

/** Any other transition leaves every region, even one that comes straight back. */
function staysIn(region: AnyStateNode, move: AnyTransitionDefinition): boolean {
  if (move.source !== region) return targetsOf(move).every((target) => isBelow(target, region));
  return !move.reenter && targetsOf(move).every((target) => target === region || isBelow(target, region));
}

/** Dropping a transition loses nothing if both go to the same place, or if all that it changes is left behind anyway. */
function losesNothing({ taken, dropped }: Conflict, region: AnyStateNode, parallel: AnyStateNode): boolean {
  if (dropped.actions.length > 0) return false;
  const idsOf = (move: AnyTransitionDefinition): string => String(targetsOf(move).map(({ id }) => id));
  if (idsOf(taken) === idsOf(dropped)) return true;
  const related = [...ancestorsOf(parallel), ...statesFrom(parallel)];
  const isLeft = targetsOf(taken).every((target) => !related.includes(target));
  const isRemembered = related.some(({ states }) => Object.values(states).some(({ type }) => type === 'history'));
  const hasActions = statesFrom(region).some(({ entry, exit }) => entry.length + exit.length > 0);
  return isLeft && staysIn(region, dropped) && !isRemembered && !hasActions;
}

function conflictBetween(first: AnyStateNode, second: AnyStateNode, tool: string): Conflict | undefined {
  const candidates = movesIn(second, tool);
  for (const taken of movesIn(first, tool))
    for (const dropped of candidates) {
      // Neither is a rule on calls.
      if (taken.eventType === '*' && dropped.eventType === '*') continue;
      if (staysIn(first, taken) && staysIn(second, dropped)) continue;
      if (!losesNothing({ taken, dropped }, second, second.parent as AnyStateNode)) return { taken, dropped };
    }
  return undefined;
}

/** Two transitions for one call, in regions of this state, that cannot both be taken. */
export function conflictIn(parallel: AnyStateNode): Conflict | undefined {
  if (parallel.type !== 'parallel') return undefined;
  const regions = Object.values(parallel.states);
  const tools = new Set([EVERY_TOOL, ...statesFrom(parallel).flatMap((node) => toolsIn(node, 'call'))]);
  for (const tool of tools)
    for (const [position, first] of regions.entries())
      for (const second of regions.slice(position + 1)) {
        const conflict = conflictBetween(first, second, tool);
        if (conflict) return conflict;
      }
  return undefined;
}
