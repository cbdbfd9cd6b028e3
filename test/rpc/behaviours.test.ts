import { behaviours } from '../support/behaviours.ts';
import { handleOver, served } from '../support/rpc-client.ts';

behaviours(async (options) => handleOver(served(options)), { toolResult: true, configure: true });
