// Lists the calls that the workflow would have refused in recorded conversations, beside what `audit` finds in them.
//   npx tsx examples/airline/replay.ts <folder with runs.jsonl>

import { audit } from 'loopchart/check';
import { airlinePolicies } from './policies.ts';
import { historyOf, readRecordings, RECORDED_AT, replay } from './recordings.ts';

const [folder] = process.argv.slice(2);
if (!folder) {
  console.error('Give the folder that has runs.jsonl: npx tsx examples/airline/replay.ts <folder>');
  process.exit(2);
}

const recordings = await readRecordings(folder);
const total = { calls: 0, refused: 0, conversations: 0, found: 0, onlyAudited: 0 };
for (const recording of recordings) {
  const { calls, refused } = await replay(recording);
  const { violations } = await audit(historyOf(recording), airlinePolicies(RECORDED_AT));
  const placeOf = (position: number): string => `task ${recording.task}, trial ${recording.trial}, message ${position}`;

  for (const { position, name, arguments: args, reason } of refused) {
    const broken = violations.filter(({ call }) => call?.toolCallId === String(position));
    console.log(`${placeOf(position)}: ${name}(${JSON.stringify(args)})\n  refused: ${reason}`);
    console.log(`  audit: ${broken.map(({ property }) => property).join('; ') || 'nothing'}`);
    if (broken.length > 0) total.found++;
  }
  for (const { call, property } of violations) {
    if (refused.some(({ position }) => String(position) === call?.toolCallId)) continue;
    console.log(`${placeOf(Number(call?.toolCallId))}: ${call?.name} was let through\n  audit: ${property}`);
    total.onlyAudited++;
  }
  total.calls += calls;
  total.refused += refused.length;
  if (refused.length > 0) total.conversations++;
}

console.log(
  `\nThe workflow refused ${total.refused} of ${total.calls} calls, in ${total.conversations} of ${recordings.length} conversations.`,
);
console.log(`audit found a breach in ${total.found} of these calls, and ${total.onlyAudited} in other calls.`);
