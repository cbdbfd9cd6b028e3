import { drivenAgent } from '../../src/kernel/handle/agent.ts';
import { handleBehaviours } from '../support/handles.ts';
import { widened } from '../support/widen.ts';

// A plain Agent stores nothing, so here it is reopened from the records that it committed.
handleBehaviours(async (options) => {
  const messages = drivenAgent(options, {}).state.messages;
  const records = [];
  const commit = (written) => void records.push(...JSON.parse(JSON.stringify(written)));
  const reopen = async () => drivenAgent({ ...options, messages }, { commit }, records);
  return { agent: await reopen(), reopen, crash: reopen };
}, widened(4));
