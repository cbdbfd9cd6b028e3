// Measuring, from inside the process that is measured.

// The model server's address is numeric, so a contender that looks a name up is about to call somebody else.
process.getBuiltinModule('node:dns').lookup = (name) => {
  console.error(`A benchmark may reach only its own server, but this one looked up ${name}.`);
  process.exit(1);
};

/** What the parent asked for. */
export const task = JSON.parse(process.argv[2]);

const clocks = () => {
  const { user, system } = process.cpuUsage();
  return {
    cpuMs: (user + system) / 1000,
    wallMs: performance.now(),
    writtenKb: process.resourceUsage().fsWrite * 0.512,
  };
};

/** Times `work`. A cold span counts from the start of the process; any other begins with a collected heap. */
export async function span(work, { cold = false } = {}) {
  if (!cold) {
    globalThis.gc();
    // The collector's and the compiler's threads finish what the imports left them.
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  const stopProfile = task.profile && (await startProfile());
  const start = cold ? { cpuMs: 0, wallMs: 0, writtenKb: 0 } : clocks();
  await work();
  const end = clocks();
  const peakMb = (process.resourceUsage().maxRSS * 1024) / 1e6;
  if (stopProfile) await stopProfile();
  const written = task.database && { writtenKb: end.writtenKb - start.writtenKb };
  return { cpuMs: end.cpuMs - start.cpuMs, wallMs: end.wallMs - start.wallMs, peakMb, ...written };
}

/** Hands the result to the parent, without waiting for idle connections to close. */
export function finish(result) {
  process.stdout.write(`\n${JSON.stringify(result)}`, () => process.exit());
}

async function startProfile() {
  const { Session } = await import('node:inspector/promises');
  const { writeFile } = await import('node:fs/promises');
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.setSamplingInterval', { interval: 200 });
  await session.post('Profiler.start');
  return async () => writeFile(task.profile, JSON.stringify((await session.post('Profiler.stop')).profile));
}
