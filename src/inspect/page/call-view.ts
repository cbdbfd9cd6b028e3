// A tool call's arguments, approvals and result, wherever they are shown.

import { button, div, html, idOf, span, type Row } from './dom.ts';
import { amount, clip, indentedArguments } from './format.ts';
import { ifPast, latest } from './moment.ts';
import type { CallLog } from './session.ts';

const SHOWN_CHARS = 4_000;

/** Laying out a very long text takes seconds, so the rest comes on request. */
export function longText(name: string, text: string): HTMLElement {
  const element = div(name, clip(text, SHOWN_CHARS));
  const label = `Show all ${amount(text.length)} characters`;
  if (text.length > SHOWN_CHARS) element.append(button({ class: 'link' }, () => element.replaceChildren(text), label));
  return element;
}

/** The result, or else the latest progress. */
export const outputAt = (call: CallLog, at: number) => ifPast(call.end, at) ?? latest(call.updates, at);

const field = (name: string, value: HTMLElement): HTMLElement => div('field', html('h3', {}, name), value);

export function callDetails(call: CallLog, at: number): Row[] {
  const output = outputAt(call, at);
  const rows: Row[] = [
    {
      key: `${idOf(call)} ${call.args.length}`,
      make: () => field('Arguments', longText('code', indentedArguments(call.args))),
    },
  ];
  for (const { request, end } of call.approvals) {
    const decision = ifPast(end, at);
    const verdict = decision ? (decision.approved ? 'approved' : 'denied') : 'waits for a decision';
    const words = [request.name, verdict, decision?.reason && `(${decision.reason})`].filter(Boolean).join(' ');
    if (request.at <= at)
      rows.push({ key: `${idOf(request)} ${verdict}`, make: () => field('Approval', span('', words)) });
  }
  if (output) {
    const name = output.type === 'call_update' ? 'Progress' : output.isError ? 'Error' : 'Result';
    rows.push({ key: `${idOf(output)}`, make: () => field(name, longText('code', output.text)) });
  }
  return rows;
}
