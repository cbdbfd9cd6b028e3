// The workloads: what the model says in each, and what a contender must therefore have seen.

export const SYSTEM_PROMPT = 'You are a careful assistant. Use the tool when it helps.';
export const PROMPT = 'Do the job.';
export const WARM_UP_PROMPT = 'Warm up.';
export const API_KEY = 'made-up-key';
export const MODELS = { anthropic: 'claude-sonnet-4-6', chat: 'gpt-4.1', responses: 'gpt-4.1' };

export const TOOL = {
  name: 'work',
  description: 'Does one piece of work.',
  parameters: {
    type: 'object',
    properties: { id: { type: 'number' }, text: { type: 'string' } },
    required: ['id', 'text'],
    additionalProperties: false,
  },
};

/** A shape: `toolTurns` replies with text and calls, then one with text alone. This one is a single tool turn. */
export const SMALL = { agents: 1, toolTurns: 1, calls: 1, deltas: 10, argumentChars: 20, resultChars: 100, paceMs: 0 };

/** `scales` names the field that `--scale` multiplies. With `holdsMemory`, its peak memory is reported too. */
export const WORKLOADS = {
  tokens: { reps: 5, scales: 'deltas', shape: { toolTurns: 0, deltas: 30_000 } },
  'big-arguments': { reps: 5, scales: 'argumentChars', shape: { argumentChars: 300_000 } },
  'long-run': {
    reps: 5,
    holdsMemory: true,
    scales: 'toolTurns',
    shape: { toolTurns: 199, deltas: 100, resultChars: 4096 },
  },
  fleet: {
    reps: 5,
    holdsMemory: true,
    scales: 'agents',
    shape: { agents: 100, toolTurns: 2, deltas: 100, paceMs: 15 },
  },
  'wide-batch': { reps: 7, scales: 'calls', shape: { toolTurns: 10, calls: 50 } },
  'cold-start': { reps: 7, shape: { cold: true } },
};

export function shapeOf(workload, scale) {
  const { shape, scales } = WORKLOADS[workload];
  return { ...SMALL, ...shape, ...(scales && { [scales]: Math.ceil(shape[scales] * scale) }) };
}

const WORDS = ['The', ' loop', ' reads', ' each', ' piece', ',', ' then', ' goes', ' on', '.\n', 'It', ' ends', '. '];
// Quotes and line ends make the JSON encoders work, as source code does.
const LINE = 'const answer = await read("src/config.json"); // one line of a file\n';

export const filler = (chars) => LINE.repeat(Math.ceil(chars / LINE.length)).slice(0, chars);

/** What the tool gives for the call `id`. It ends in a full stop, so that trimming cannot change it. */
export const resultOf = (shape, id) => `${id}: ${filler(shape.resultChars)}`.slice(0, shape.resultChars - 1) + '.';

/** The model's replies, in order. */
export function scriptOf(shape) {
  const deltas = Array.from({ length: shape.deltas }, (_, i) => (i < shape.deltas - 1 ? WORDS[i % WORDS.length] : '!'));
  const text = deltas.join('');
  const callsOf = (turn) =>
    Array.from({ length: shape.calls }, (_, position) => {
      const id = turn * shape.calls + position + 1;
      const json = JSON.stringify({ id, text: filler(shape.argumentChars) });
      return { id: `call_${id}`, json, pieces: json.match(/.{1,24}/g), result: resultOf(shape, id) };
    });
  return Array.from({ length: shape.toolTurns + 1 }, (_, turn) => ({
    turn,
    deltas,
    text,
    calls: turn < shape.toolTurns ? callsOf(turn) : [],
  }));
}

/** What the listener and the tool must have counted at the end. */
export function expectedWork(shape) {
  const script = scriptOf(shape);
  const calls = shape.toolTurns * shape.calls;
  return {
    textChars: shape.agents * script.length * script[0].text.length,
    calls: shape.agents * calls,
    idSum: (shape.agents * calls * (calls + 1)) / 2,
    argumentChars: shape.agents * calls * shape.argumentChars,
  };
}
