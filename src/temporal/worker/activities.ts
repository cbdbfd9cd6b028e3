// The activities: load a conversation, read its news, and do one piece of the charts' work.

import { setTimeout as pause } from 'node:timers/promises';
import type { Context } from '@temporalio/activity';
import type { Work } from '../../../machines/effects.ts';
import { within } from '../../durable/patience.ts';
import { onlyIf } from '../../durable/run-writes.ts';
import { callHook, describe, Fatal } from '../../kernel/errors.ts';
import { answerLeft, canVet } from '../../kernel/handle/answers.ts';
import { workflowRecords } from '../../kernel/handle/workflow-events.ts';
import { owedBy, resumePoint } from '../../kernel/records/facts.ts';
import type { GivenAnswer } from '../../kernel/records/records.ts';
import type { Config, Settings } from '../../kernel/options/settings.ts';
import { undrivenRun } from '../../kernel/run/run.ts';
import { NUDGE, workflowIdOf, type Activities, type Loaded, type News, type Outcome, type Task } from '../protocol.ts';
import { fetchResponse, NEVER_CAME } from '../withheld-responses.ts';
import { FencedRun } from './fenced-run.ts';
import type { Replica, Replicas } from './replicas.ts';
import { doTask } from './tasks.ts';

export interface WorkerSetup {
  replicas: Replicas;
  settings: Settings;
  config: Config;
  /** The configuration of one conversation, if that can differ from `config`. */
  configFor: ((id: string, context: unknown) => Promise<Config>) | undefined;
  leaseMs: number;
  maxHistoryEvents: number;
  activity(): Context;
  isStopping(): boolean;
}

/** The work that reads the model or the tools. */
const CONFIGURED: readonly Work['type'][] = [
  'request',
  'compact',
  'check',
  'start',
  'execute',
  'receive',
  'reconcile',
  'refuse',
];

/** How long a worker that has lost only Temporal gets to say that its tool is still running. */
const STILL_RUNNING_MS = 1_000;

/** How long a task that is cut short gets to note in the log that its tool is still running. */
const LAST_WORDS_MS = 1_000;
const STOP_CHECK_MS = 250;

const newsOf = ({ journal, progress }: Replica, after: number): News => ({
  seq: journal.copy.seq,
  notices: progress.noticesAfter(after),
});

export function activitiesFor(setup: WorkerSetup): Activities {
  const work = (task: Task): Promise<Outcome> => perform(setup, task);
  return {
    load: (id) => withReplica(setup, id, (replica) => load(setup, replica)),
    read: (id, seq) =>
      withReplica(setup, id, async (replica) => {
        await tellWorkflow(setup, replica);
        return { ...newsOf(replica, seq), mark: replica.progress.mark };
      }),
    vet: (id, seq) => withHeartbeat(setup, () => withReplica(setup, id, (replica) => vetLeft(setup, replica, seq))),
    begin: work,
    admit: work,
    request: work,
    retry: work,
    compact: work,
    check: work,
    ask: work,
    expire: work,
    start: work,
    execute: work,
    receive: work,
    reconcile: work,
    refuse: work,
    deliver: work,
    endTurn: work,
    checkOutput: work,
    correct: work,
    end: work,
  };
}

/** A store that is silent or down must not keep a worker from stopping, so a task is then waited for only a moment. */
async function withReplica<T>(setup: WorkerSetup, id: string, task: (replica: Replica) => Promise<T>): Promise<T> {
  const activity = setup.activity();
  const done = setup.replicas.use(id, task);
  // Temporal cancels an activity when a stopping worker's grace period is over, but never a local one.
  const mustEnd = (): boolean => setup.isStopping() && (activity.info.isLocal || activity.cancellationSignal.aborted);
  let timer: ReturnType<typeof setInterval> | undefined;
  const stopping = new Promise<void>((resolve) => {
    timer = setInterval(() => mustEnd() && resolve(), STOP_CHECK_MS);
  });
  try {
    return await Promise.race([done, stopping.then(() => within(LAST_WORDS_MS, done))]);
  } finally {
    clearInterval(timer);
  }
}

async function withHeartbeat<T>(setup: WorkerSetup, work: () => Promise<T>): Promise<T> {
  const activity = setup.activity();
  const { heartbeatTimeoutMs } = activity.info;
  const beat = heartbeatTimeoutMs ? setInterval(() => activity.heartbeat(), heartbeatTimeoutMs / 6) : undefined;
  try {
    return await work();
  } finally {
    clearInterval(beat);
  }
}

function perform(setup: WorkerSetup, task: Task): Promise<Outcome> {
  const activity = setup.activity();
  return withHeartbeat(setup, () =>
    withReplica(setup, task.id, async (replica) => {
      let done: Omit<Outcome, keyof News> | undefined;
      while (!done) done = isInStep(replica, task) ? await attempt(setup, replica, task) : {};
      // A hook may take long and write nothing, and what was sent meanwhile counts from now.
      if (!activity.info.isLocal && task.work.type === 'endTurn') await replica.journal.refresh({ once: true });
      return { ...done, ...newsOf(replica, task.seq) };
    }),
  );
}

const contextOf = ({ settings }: WorkerSetup, { data }: Replica): unknown =>
  data.context === undefined ? settings.options.context : data.context;

/** Gives the user's workflow the events that clients have left for it. */
async function tellWorkflow({ settings }: WorkerSetup, { data, journal }: Replica): Promise<void> {
  if (data.leftRequests.events.length === 0) return;
  await journal.write({
    records: () => (data.leftRequests.events.length > 0 ? workflowRecords(data, settings) : undefined),
    once: true,
  });
}

const configOf = async (setup: WorkerSetup, replica: Replica): Promise<Config> =>
  (await callHook('configure', () => setup.configFor?.(replica.journal.copy.id, contextOf(setup, replica)))) ??
  setup.config;

/** Each left answer brings a task, and each task finds all that wait. They share the checks that are under way. */
const checks = new WeakMap<GivenAnswer, Promise<void>>();

async function vetLeft(setup: WorkerSetup, replica: Replica, seq: number): Promise<News> {
  const config = await configOf(setup, replica).catch(describe);
  const answers = replica.data.leftRequests.answers.map(([id, answer]) => {
    const check =
      checks.get(answer) ?? vetOne(setup, replica, config, [id, answer]).finally(() => checks.delete(answer));
    checks.set(answer, check);
    return check;
  });
  await Promise.all(answers);
  return newsOf(replica, seq);
}

/** An edit of a running tool's request is left to the task that runs the tool. `config` is text if it could not be had. */
async function vetOne(
  setup: WorkerSetup,
  replica: Replica,
  config: Config | string,
  [id, answer]: [string, GivenAnswer],
): Promise<void> {
  const { data, journal, channel } = replica;
  const settings = { ...setup.settings, options: { ...setup.settings.options, context: contextOf(setup, replica) } };
  const run = undrivenRun({ settings, config: typeof config === 'string' ? setup.config : config }, data.copyRunData());
  async function refuse(error: string): Promise<void> {
    const isWaiting = (): boolean => data.leftRequests.waiting.has(id);
    await journal.write({ records: onlyIf([{ type: 'request_answered', id, error }], isWaiting) });
  }
  if (!canVet(run, answer)) return;
  if (typeof config === 'string') return refuse(config);
  if (answer.verb !== 'respond' || !answer.isWithheld) return answerLeft(journal, run, id, answer);
  const response = await fetchResponse(channel.channel, journal.copy, id);
  return response ? answerLeft(journal, run, id, { ...answer, response }) : refuse(NEVER_CAME);
}

function hookedWork({ settings: { options }, configFor }: WorkerSetup, { tools }: Config): Work['type'][] {
  const hasPolicy = tools.some(({ needsApproval }) => typeof needsApproval === 'function');
  return [
    ...(options.beforeToolCall || hasPolicy || configFor ? (['check'] as const) : []),
    ...(options.shouldStopAfterTurn ? (['endTurn'] as const) : []),
  ];
}

/** Claims the open run, if there is one and nobody else has it. The claim fences off every earlier task. */
async function load(setup: WorkerSetup, replica: Replica): Promise<Loaded> {
  const { settings, leaseMs, maxHistoryEvents } = setup;
  const { data, progress, journal } = replica;
  const { copy } = journal;
  await tellWorkflow(setup, replica);
  // If it fails, so does the run's next piece of work, and that ends the run with the reason.
  const configured = data.run ? await configOf(setup, replica).catch(() => undefined) : setup.config;
  const config = configured ?? setup.config;
  const isFree = (): boolean => data.run !== undefined && !copy.hasRival;
  for (let claimed = false; !claimed && isFree();) {
    const { mark } = progress;
    const isUntouched = progress.step === 'run_start' && !data.run?.streaming;
    const records = isUntouched ? [] : [{ type: 'run_resume' } as const];
    const isUnchanged = (): boolean => isFree() && progress.mark === mark;
    claimed = await journal.write({ records: onlyIf(records, isUnchanged), lease: 'need', once: true });
  }

  const { run, asked } = data;
  const { mark, queues } = progress;
  const { policy } = settings;
  const loaded = {
    policy,
    leaseMs,
    maxHistoryEvents,
    hooked: hookedWork(setup, config),
    seq: copy.seq,
    mark,
    queues,
  };
  if (!run) return loaded;
  if (copy.hasRival) return { ...loaded, rivalMs: Math.max(1, Math.ceil(copy.rivalUntil - Date.now())) };
  const owed = owedBy(run.messages);
  const resume = resumePoint(run, settings, config);
  // Without the conversation's own tools, nothing says that its calls may run together.
  if (!configured && resume.reply) resume.reply.sequential = true;
  return {
    ...loaded,
    mustVet: data.leftRequests.answers.length > 0,
    run: { owed, wantsOutput: run.outputSchema !== undefined, resume, ...asked },
  };
}

/** Local activities are done again when their workflow task is lost, by which time the log may be further on. */
function isInStep({ data, progress }: Replica, { mark, work }: Task): boolean {
  if (mark !== progress.mark) return false;
  // Checking again could let a call through that a person has been asked about.
  return work.type !== 'check' || data.run?.calls[work.call]?.approvalId === undefined;
}

/** The approval that ran out has been decided since, and the call's next one has a deadline of its own. */
const isStaleDeadline = ({ progress }: Replica, { seq, work }: Task): boolean =>
  work.type === 'expire' &&
  progress.noticesAfter(seq).some(({ event }) => event.type === 'call.decided' && event.call === work.call);

/** Temporal gives up on a worker that it cannot hear. If that one can still reach the log, it says there that its tool runs. */
async function askIfStillRunning(replica: Replica, call: number, { toolsByName }: Config): Promise<void> {
  const data = replica.data.run?.calls[call];
  if (!data || data.mayStillRun || data.result || !toolsByName.get(data.toolCall.name)?.reconcile) return;
  await replica.channel.ask({ type: 'still-running', call });
  await pause(STILL_RUNNING_MS);
  await replica.journal.refresh({ once: true });
}

/** Undefined if another writer got in between, so that the task has to look at the log again. */
async function attempt(
  setup: WorkerSetup,
  replica: Replica,
  task: Task,
): Promise<Omit<Outcome, keyof News> | undefined> {
  const { work } = task;
  const activity = setup.activity();
  const { report } = setup.settings;
  const config = CONFIGURED.includes(work.type)
    ? await configOf(setup, replica).catch((error: unknown) => error as Fatal)
    : setup.config;
  if (work.type === 'reconcile' && !(config instanceof Fatal)) await askIfStillRunning(replica, work.call, config);
  if (!isInStep(replica, task)) return undefined;
  if (isStaleDeadline(replica, task)) return { mark: task.mark };

  const options = { ...setup.settings.options, context: contextOf(setup, replica) };
  // The request is stored by a local activity, which must not wait for a person.
  if (work.type === 'ask' && !task.consult) delete options.onApproval;
  const settings = { ...setup.settings, options };
  const fenced = new FencedRun(replica, work, settings, config instanceof Fatal ? setup.config : config);
  const { run } = fenced;

  const { cancellationSignal: signal } = activity;
  // Only an abort gives a tool time to report. A worker that is shutting down or was given up on just lets go.
  const onCancel = (): void =>
    activity.cancellationDetails?.cancelRequested ? run.cancel() : fenced.interrupt({ error: signal.reason });
  signal.addEventListener('abort', onCancel);
  if (signal.aborted) onCancel();

  const nudge = (): void => void activity.client.workflow.getHandle(workflowIdOf(task.id)).signal(NUDGE).catch(report);
  async function answer(): Promise<Outcome['answer']> {
    if (config instanceof Fatal) run.noteFatal(config);
    else {
      const given = await doTask(run, task, { isRepeat: activity.info.attempt > 1, nudge });
      if (given?.type !== 'failed') return given;
    }
    // The words stay out of workflow history, and whichever worker closes the run finds them in the log.
    if (run.fatal) await run.write({ type: 'failure', error: run.fatal });
    report(run.cause);
    return { type: 'failed' };
  }

  try {
    const answered = answer().catch((error: unknown) => void fenced.interrupt({ error }));
    const given = await Promise.race([answered, fenced.interrupted]);
    const { interruption } = fenced;
    if (interruption) await fenced.noteStillRunning();
    if (interruption === 'overtaken') return undefined;
    if (interruption) throw interruption.error;
    const starts = work.type === 'reconcile' ? run.data.calls[work.call]?.starts : undefined;
    return { answer: given, mark: fenced.mark, starts };
  } finally {
    signal.removeEventListener('abort', onCancel);
    fenced.dispose();
  }
}
