// Every message of a conversation, as a tree. The history is the path from the root to one of them.

import { freeze, type Json } from '../json.ts';
import type { AgentMessage, HistoryMessage } from '../messages/messages.ts';
import { summaryIn, type Notes, type Summary } from '../records/carried.ts';

export interface TreeNode {
  readonly message: HistoryMessage;
  readonly parent: TreeNode | undefined;
  /** The message's position in any history that holds it. */
  readonly position: number;
  isTip: boolean;
  /** A tool's result follows it, so no history may end with it. */
  isBeforeResult: boolean;
  /** The hooks' notes, as they were when the history ended with this message. */
  notes: Notes;
}

/** One way that a conversation has gone, to its last message. */
export interface Branch {
  /** The id of its last message. Give it to `switchTo`. */
  id: string;
  tip: HistoryMessage;
  /** How many messages its history has. */
  length: number;
  /** The id of the last message that it shares with the present history. Absent if it shares none. */
  partsAfter?: string;
  /** It is the present history. */
  current: boolean;
}

/** Where a history ends: just before the message with one id, or at that with another. */
export type Place = { before: string } | { upTo: string };

/** How to get from the present history to another. */
export interface Route {
  /** How many messages, from the first, both have. */
  shared: number;
  /** The rest of the other history. */
  entered: TreeNode[];
}

/** The hooks' notes that changed when the history had `length` messages. */
export interface NoteChange {
  length: number;
  written: Notes;
  removed: string[];
}

function changeBetween(before: Notes, after: Notes, length: number): NoteChange {
  const written = Object.entries<Json>(after).filter(([key, value]) => before[key] !== value);
  const removed = Object.keys(before).filter((key) => !Object.hasOwn(after, key));
  return { length, written: Object.fromEntries(written), removed };
}

function notesAfter(before: Notes, { written, removed }: NoteChange): Notes {
  const kept = Object.entries(before).filter(([key]) => !removed.includes(key));
  return freeze({ ...Object.fromEntries(kept), ...written });
}

function lastShared(first: TreeNode, second: TreeNode): TreeNode | undefined {
  let a: TreeNode | undefined = first;
  let b: TreeNode | undefined = second;
  while (a && b && a !== b) {
    if (a.position > b.position) a = a.parent;
    else b = b.parent;
  }
  return a === b ? a : undefined;
}

export class MessageTree {
  /** The history. A run adds to it directly, and the tree catches up when it is asked something. */
  readonly messages: AgentMessage[];
  readonly #firstNotes: Notes;
  readonly #path: TreeNode[] = [];
  readonly #nodes: TreeNode[] = [];
  /** Each summary, with the last message that it stands for and the last that there was when it was written. */
  readonly #summaries: { summary: Summary; upTo: TreeNode; writtenAt: TreeNode }[] = [];
  readonly #byId = new Map<unknown, TreeNode>();

  /** `notes` go with the end of the history. `changes` say what they were before. */
  constructor(messages: AgentMessage[], notes: Notes, changes: readonly NoteChange[] = []) {
    this.messages = [];
    const growTo = (length: number): void => {
      for (const message of messages.slice(this.messages.length, length)) this.messages.push(message);
    };
    this.#firstNotes = messages.length === 0 ? notes : {};
    let earlier: Notes = {};
    for (const change of changes) {
      earlier = notesAfter(earlier, change);
      growTo(change.length);
      if (change.length === 0) this.#firstNotes = earlier;
      else this.keepNotes(earlier);
    }
    growTo(messages.length);
    if (Object.keys(notes).length > 0) this.keepNotes(notes);
  }

  /** Undefined stands for the empty history, here and below. */
  get last(): TreeNode | undefined {
    return this.at(this.messages.length - 1);
  }

  endAt(place: Place): TreeNode | undefined {
    return 'before' in place ? this.find(place.before)?.parent : this.find(place.upTo);
  }

  find(id: string): TreeNode | undefined {
    this.#catchUp();
    return this.#byId.get(id);
  }

  /** The node at a position in the history. */
  at(position: number): TreeNode | undefined {
    this.#catchUp();
    return this.#path[position];
  }

  /** The hooks' notes for a history. A summary that was written later, or on another branch, may apply to it too. */
  notesAt(end: TreeNode | undefined): Notes {
    if (!end) return this.#firstNotes;
    const own = summaryIn(end.notes);
    let best = own;
    for (const { summary, upTo, writtenAt } of this.#summaries) {
      if (summary.upTo <= (best?.upTo ?? 0) || lastShared(end, upTo) !== upTo) continue;
      best = { ...summary, at: (lastShared(end, writtenAt) as TreeNode).position + 1 };
    }
    return best && best !== own ? { ...end.notes, compaction: best } : end.notes;
  }

  /** Each change to the hooks' notes on the way to `end`, oldest first. */
  noteChangesUpTo(end: TreeNode | undefined): NoteChange[] {
    const changes: NoteChange[] = [];
    for (let node = end; node; node = node.parent) {
      const before = node.parent?.notes ?? this.#firstNotes;
      if (node.notes !== before) changes.push(changeBetween(before, node.notes, node.position + 1));
    }
    changes.push(changeBetween({}, this.#firstNotes, 0));
    return changes.filter(({ written, removed }) => Object.keys(written).length + removed.length > 0).toReversed();
  }

  /** Ties the hooks' notes to the end of the history. */
  keepNotes(notes: Notes): void {
    const { last } = this;
    if (!last) return;
    const summary = summaryIn(notes);
    const upTo = summary && this.at(summary.upTo - 1);
    if (upTo && summary !== summaryIn(last.notes))
      this.#summaries.push({ summary, upTo, writtenAt: this.at(summary.at - 1) ?? last });
    last.notes = notes;
  }

  /** Costs only as much as the two histories differ. */
  routeTo(end: TreeNode | undefined): Route {
    const entered: TreeNode[] = [];
    let node = end;
    for (; node && this.at(node.position) !== node; node = node.parent) entered.push(node);
    return { shared: node ? node.position + 1 : 0, entered: entered.toReversed() };
  }

  follow({ shared, entered }: Route): void {
    this.#catchUp();
    this.#path.length = shared;
    this.messages.length = shared;
    for (const node of entered) {
      this.#path.push(node);
      this.messages.push(node.message);
    }
  }

  /** The messages of every branch, in the order in which they were added. */
  allMessages(): HistoryMessage[] {
    this.#catchUp();
    return this.#nodes.map(({ message }) => message);
  }

  /** Oldest first. */
  branches(): Branch[] {
    const { last } = this;
    // A parent comes before its children, so one pass finds where each node leaves the history.
    const partings = new Map<TreeNode | undefined, TreeNode | undefined>();
    const branches: Branch[] = [];
    for (const node of this.#nodes) {
      const parting = this.#path[node.position] === node ? node : partings.get(node.parent);
      partings.set(node, parting);
      if (!node.isTip) continue;
      branches.push({
        id: node.message.id,
        tip: node.message,
        length: node.position + 1,
        ...(parting && { partsAfter: parting.message.id }),
        current: node === last,
      });
    }
    return branches;
  }

  #catchUp(): void {
    for (let position = this.#path.length; position < this.messages.length; position++) {
      const message = this.messages[position] as HistoryMessage;
      const parent = this.#path.at(-1);
      const node = {
        message,
        parent,
        position,
        isTip: true,
        isBeforeResult: false,
        notes: parent?.notes ?? this.#firstNotes,
      };
      if (parent) parent.isTip = false;
      if (parent && message.role === 'toolResult') parent.isBeforeResult = true;
      this.#path.push(node);
      this.#nodes.push(node);
      // A message with a custom role keeps an `id` of its own, which need not be unique.
      if (!this.#byId.has(message.id)) this.#byId.set(message.id, node);
    }
  }
}
