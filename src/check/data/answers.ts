// The steps that end a wait for a person. One of them always comes.

import { askedCall, awaitsResult, type RunData } from '../../kernel/records/run-data.ts';
import type { PathStep } from '../subject/steps.ts';
import type { Subject } from '../subject/subject.ts';
import { undecidedIn } from '../watch/view.ts';
import type { CallGroups } from './groups.ts';

export function answersFor({ bounds }: Subject, groups: CallGroups, data: RunData): PathStep[] {
  const steps: PathStep[] = [];
  const undecided = undecidedIn(data);
  for (const [call, open] of data.calls.entries()) {
    const request = undecided.find((approval) => approval.call === call)?.request;
    if (request && bounds.approvals.includes('grant')) steps.push({ type: 'decide', call, approved: true });
    if (request && bounds.approvals.includes('deny')) steps.push({ type: 'decide', call, approved: false });
    for (const edit of request && !request.fromTool ? groups.editsOf(open.toolCall) : [])
      steps.push({ type: 'decide', call, approved: true, args: edit.toolCall.arguments });
    for (const outcome of awaitsResult(open) ? groups.outcomesOf(askedCall(open)) : [])
      steps.push({ type: 'tool', call, outcome });
  }
  return steps;
}
