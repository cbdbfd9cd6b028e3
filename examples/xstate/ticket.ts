// A support ticket as a machine of your own. An agent works in one of its states, and a person reviews its refunds.

import { fromAgent, type Agent, type AgentActorEvent, type ApprovalRequest } from 'loopchart';
import { assign, sendTo, setup } from 'xstate';
import { z } from 'zod';

const verdict = z.object({ solved: z.boolean(), reply: z.string() });

interface Ticket {
  complaint: string;
  /** Oldest first. */
  reviews: ApprovalRequest[];
  reply?: string;
}

type TicketEvent = AgentActorEvent | { type: 'review'; approvalId: string; approved: boolean } | { type: 'withdraw' };

export const ticketMachine = (newAgent: () => Agent) =>
  setup({
    types: { input: {} as { complaint: string }, context: {} as Ticket, events: {} as TicketEvent },
    actors: { agent: fromAgent(newAgent, { output: verdict }) },
  }).createMachine({
    id: 'ticket',
    context: ({ input }) => ({ ...input, reviews: [] }),
    initial: 'open',
    states: {
      open: {
        invoke: {
          id: 'agent',
          src: 'agent',
          input: ({ context }) => ({ prompt: context.complaint }),
          onDone: [
            {
              // A run that was cut short has no output.
              guard: ({ event }) => event.output.output?.solved === true,
              target: 'solved',
              actions: assign({ reply: ({ event }) => event.output.output?.reply }),
            },
            { target: 'escalated' },
          ],
          onError: 'escalated',
        },
        on: {
          'agent.approval_request': {
            actions: assign({ reviews: ({ context, event }) => [...context.reviews, event] }),
          },
          'agent.approval_end': {
            actions: assign({
              reviews: ({ context, event }) =>
                context.reviews.filter(({ approvalId }) => approvalId !== event.approvalId),
            }),
          },
          review: {
            actions: sendTo('agent', ({ event: { approved, approvalId } }) => ({
              type: approved ? 'approve' : 'deny',
              approvalId,
            })),
          },
          // Leaving the state aborts the run.
          withdraw: 'withdrawn',
        },
        initial: 'working',
        states: {
          working: { always: { guard: ({ context }) => context.reviews.length > 0, target: 'in-review' } },
          'in-review': { always: { guard: ({ context }) => context.reviews.length === 0, target: 'working' } },
        },
      },
      solved: { type: 'final' },
      escalated: { type: 'final' },
      withdrawn: { type: 'final' },
    },
  });
