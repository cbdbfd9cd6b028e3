// Waiting for a handle's state to change.

import type { AgentHandle } from './handle.ts';

/** True at the next change of which `isWanted` says so. False if the handle is closed first. */
export function nextChange<Context>(agent: AgentHandle<Context>, isWanted = (): boolean => true): Promise<boolean> {
  return new Promise((resolve) => {
    function settle(hasChanged: boolean): void {
      stopWatching();
      stopHearingClose();
      resolve(hasChanged);
    }
    const stopWatching = agent.onChange(() => {
      if (isWanted()) settle(true);
    });
    const stopHearingClose = agent.onClose(() => settle(false));
  });
}
