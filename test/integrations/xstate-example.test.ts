import { Agent } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { expect, test, vi } from 'vitest';
import { createActor, toPromise } from 'xstate';
import { ticketMachine } from '../../examples/xstate/ticket.ts';

test('the ticket is solved once its refund is reviewed', async () => {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  await import('../../examples/xstate/main.ts');
  expect(log.mock.calls).toEqual([['Approving refund {"order":"A-17"}'], ['solved', 'Your refund is on its way.']]);
  log.mockRestore();
});

test.each([{ text: '{"solved":true,"reply":""}', stopReason: 'length' }, new Error('Down')])(
  'a run that does not finish escalates the ticket: %o',
  async (reply) => {
    const machine = ticketMachine(() => new Agent({ model: scriptedModel([reply]) }));
    const ticket = createActor(machine, { input: { complaint: 'Help' } }).start();
    await toPromise(ticket);
    expect(ticket.getSnapshot().value).toBe('escalated');
  },
);
