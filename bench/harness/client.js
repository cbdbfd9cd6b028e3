// The process of one contender, for one sample.

import { finish, span, task } from './span.js';
import { PROMPT, resultOf, SMALL, WARM_UP_PROMPT } from './workloads.js';

const { contender, wire, origin, shape, database } = task;
let work;
let playing;

async function connect() {
  const module = await import(`../contenders/${contender}.js`);
  return module.connect({
    wire,
    origin,
    database,
    onText(text) {
      work.textChars += text.length;
    },
    execute({ id, text }) {
      work.calls++;
      work.idSum += id;
      work.argumentChars += text.length;
      return resultOf(playing, id);
    },
  });
}

function play(run, prompt, played) {
  [playing, work] = [played, { textChars: 0, calls: 0, idSum: 0, argumentChars: 0 }];
  return Promise.all(Array.from({ length: played.agents }, () => run(prompt)));
}

const warm = shape.cold ? undefined : await connect();
// One small tool turn loads whatever is imported lazily, Node's own fetch included.
if (warm) await play(warm, WARM_UP_PROMPT, SMALL);
const measured = await span(async () => play(warm ?? (await connect()), PROMPT, shape), shape);
finish({ ...measured, work });
