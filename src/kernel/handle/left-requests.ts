// What a handle cannot check itself, it leaves in the log for a process that can. A Temporal client has no tools and no
// workflow, and only the process that runs a nested agent can check an edit of that agent's call.

import type { AgentRecord, GivenAnswer, LeftRequest } from '../records/records.ts';
import type { ApplicationEvent } from '../workflow/types.ts';

type Answered = Extract<AgentRecord, { type: 'request_answered' }>;

export class LeftRequests {
  /** By id, oldest first. */
  readonly waiting = new Map<string, LeftRequest>();
  readonly answered = new Map<string, Answered>();

  /** The events that wait for the workflow. */
  get events(): [id: string, event: ApplicationEvent][] {
    return [...this.waiting].flatMap(([id, request]) => (request.verb === 'send' ? [[id, request.event]] : []));
  }

  /** The edits and results that wait to be checked. */
  get answers(): [id: string, answer: GivenAnswer][] {
    return [...this.waiting].flatMap(([id, request]) => (request.verb === 'send' ? [] : [[id, request]]));
  }

  /** False if the request was not waiting. */
  close(record: Answered): boolean {
    this.answered.set(record.id, record);
    return this.waiting.delete(record.id);
  }

  /** Drops the answers that have come too late. */
  keepOnly(isWanted: (answer: GivenAnswer) => boolean): void {
    if (this.waiting.size === 0) return;
    for (const [id, answer] of this.answers) if (!isWanted(answer)) this.waiting.delete(id);
  }
}
