// A tool call's arguments, approvals and result, wherever they are shown.

import { button, div, html, idOf, part, setText, span, type Row } from './dom.ts';
import { amount, clip, indentedArguments } from './format.ts';
import { ifPast, latest } from './moment.ts';
import type { CallLog } from './logs.ts';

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

export const field = (name: string, value: HTMLElement): HTMLElement => div('field', html('h3', {}, name), value);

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
    const by = decision?.by && `by ${decision.by}`;
    const words = [request.name, verdict, by, decision?.reason && `(${decision.reason})`].filter(Boolean).join(' ');
    if (request.at <= at)
      rows.push({ key: `${idOf(request)} ${verdict}`, make: () => field('Approval', span('', words)) });
    const edited = decision?.args;
    if (edited)
      rows.push({
        key: `${idOf(decision)}`,
        make: () => field('Edited arguments', longText('code', indentedArguments(edited))),
      });
  }
  const executed = output?.type === 'call_end' && output.executedArgs;
  if (executed)
    rows.push({
      key: `ran ${idOf(call)}`,
      make: () => field('Ran with', longText('code', indentedArguments(executed))),
    });
  if (output) {
    const name = output.type === 'call_update' ? 'Progress' : output.isError ? 'Error' : 'Result';
    const make = (): HTMLElement => field(name, longText('code', output.text));
    const update = (element: Element): void => setText(part(element, 'code'), output.text);
    rows.push(
      output.type === 'call_update' ? { key: `${name} ${idOf(call)}`, make, update } : { key: `${idOf(output)}`, make },
    );
  }
  return rows;
}
