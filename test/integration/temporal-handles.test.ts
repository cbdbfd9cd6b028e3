import { handleBehaviours } from '../support/handles.ts';
import { connect, start } from './temporal/services.ts';

handleBehaviours(
  async (options) => {
    const { id, agent } = await start({ onError() {}, ...options });
    return { agent, reopen: () => connect(id, id) };
  },
  Number(process.env.RUNS ?? 2),
);
