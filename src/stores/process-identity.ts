// Telling that the process which holds a lease has died, so that nobody has to wait for the lease to run out.

import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';

/** Names the table of processes that this one is in. Containers that share a file each have their own. */
function processTable(): string | undefined {
  if (process.platform !== 'linux') return hostname();
  try {
    return `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${readlinkSync('/proc/self/ns/pid')}`;
  } catch {
    return undefined;
  }
}

let table: { name: string | undefined } | undefined;
const ownTable = (): string | undefined => (table ??= { name: processTable() }).name;

/** What to keep beside a lease that this process takes. */
export const holderOf = (owner: string): string => JSON.stringify([owner, ownTable(), process.pid]);

/** True only if that is certain. A process id that has been used again counts as alive, and the lease then runs out. */
export function holderHasDied(holder: string | null, owner: string | null): boolean {
  if (holder === null) return false;
  const [heldBy, inTable, pid] = JSON.parse(holder) as [string, string | null, number];
  // A process of version 0.1 takes a lease without saying who it is.
  if (heldBy !== owner || inTable !== ownTable()) return false;
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}
