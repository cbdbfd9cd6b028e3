// The steps that end a wait for a person. One of them always comes.

import type { ApprovalRequest } from '../../kernel/records/events.ts';
import { askedCall, awaitsResult, type RunData } from '../../kernel/records/run-data.ts';
import type { PathStep } from '../subject/steps.ts';
import { undecidedIn } from '../watch/view.ts';
import type { Setting } from './consult.ts';
import type { CallGroups } from './groups.ts';
import type { Profile } from './profiles.ts';

function decisionsOn(request: ApprovalRequest, call: number, edits: () => Profile[], setting: Setting): PathStep[] {
  const { bounds, approver } = setting.subject;
  const known = setting.isProof ? approver.provenAnswerTo(request) : approver.answerTo(request);
  if (known !== undefined) return [{ type: 'decide', call, approved: known }];
  const steps: PathStep[] = [];
  if (bounds.approvals.includes('grant')) steps.push({ type: 'decide', call, approved: true });
  if (bounds.approvals.includes('deny')) steps.push({ type: 'decide', call, approved: false });
  for (const edit of request.fromTool ? [] : edits())
    steps.push({ type: 'decide', call, approved: true, args: edit.toolCall.arguments });
  return steps;
}

export function answersFor(setting: Setting, groups: CallGroups, data: RunData): PathStep[] {
  const steps: PathStep[] = [];
  const undecided = undecidedIn(data);
  for (const [call, open] of data.calls.entries()) {
    const request = undecided.find((approval) => approval.call === call)?.request;
    if (request) steps.push(...decisionsOn(request, call, () => groups.editsOf(open.toolCall), setting));
    for (const outcome of awaitsResult(open) ? groups.outcomesOf(askedCall(open)) : [])
      steps.push({ type: 'tool', call, outcome });
  }
  return steps;
}
