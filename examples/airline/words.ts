// Reads a yes or a no from what a customer typed. A real desk would rather have a button, and `agent.send()` its event.

const TAKEN_BACK = /\b(don['’]t|do not|not to|never) (go ahead|proceed|confirm|do (it|that))\b/i;
const YES = /\b(yes|yeah|yep|go ahead|go with|proceed|i confirm|confirmed|sounds good|that works)\b/i;
const NO = /^\W*(no|wait|stop|hold on)\b/i;

export const saysYes = (text: string): boolean => YES.test(text) && !TAKEN_BACK.test(text);

export const saysNo = (text: string): boolean => TAKEN_BACK.test(text) || (NO.test(text) && !YES.test(text));
