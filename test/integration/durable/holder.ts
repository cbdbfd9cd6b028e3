// A process that holds a run under a long lease until it is killed.

import { openConversation } from 'loopchart/durable';
import { scriptedModel } from 'loopchart/testing';
import { connect } from './connect.ts';

const model = scriptedModel(() => new Promise(() => process.send?.('asked')));
const agent = await openConversation({ store: connect(process.argv[2]).store, id: 'held', leaseMs: 600_000, model });
await agent.prompt('Go.');
