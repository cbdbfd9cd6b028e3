// A web chat on a stored conversation. The process can be killed at any moment. It needs Node 22.13 or later:
// npx tsx examples/chat/server.ts

import { mkdirSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { chatHandler } from 'loopchart/ai-sdk';
import { openConversation } from 'loopchart/durable';
import { sqliteStore } from 'loopchart/sqlite';
import { helpDesk, priceOf } from './agent.ts';
import { listen } from './http.ts';
import { MANAGER_LINK, servePage, userOf } from './site.ts';

const { values } = parseArgs({
  options: { port: { type: 'string', default: '8080' }, data: { type: 'string', default: '.cache/chat' } },
});
mkdirSync(values.data, { recursive: true });
const store = sqliteStore(`${values.data}/chats.db`);
const agent = helpDesk(`${values.data}/payments`);

const chat = chatHandler({
  canOpen({ request, id }) {
    const user = userOf(request);
    return user && (user.isManager || id.startsWith(`${user.id}-`)) && user;
  },
  // A customer confirms a small refund. A large one is for a manager.
  canDecide: ({ user, approval }) => user.isManager || priceOf((approval.args as { order?: string }).order) <= 50,
  open: ({ id, create }) => openConversation({ store, id, create, ...agent }),
  clientTools: ['ask'],
});

const origin = await listen(Number(values.port), (request) =>
  new URL(request.url).pathname.startsWith('/api/chat') ? chat(request) : servePage(request),
);
console.log(
  `Chat at ${origin} (process ${process.pid}). To be the manager, open ${origin}${MANAGER_LINK} in another browser.`,
);
