// Makes docs/images/inspector.png from a scripted run: `npx tsx scripts/screenshot.ts`.

import { startInspector } from '../src/inspect/index.ts';
import { launchBrowser } from '../test/support/browser.ts';
import { deskScene } from './scene.ts';

const [browser, inspector] = await Promise.all([launchBrowser(), startInspector({ title: 'Support desk' })]);
const page = await browser.newPage({
  viewport: { width: 1440, height: 900 },
  deviceScaleFactor: 1.5,
  colorScheme: 'dark',
});
await page.goto(inspector.url);

const { agent, play } = deskScene();
inspector.watch(agent, { name: 'desk' });
await play();
// The approval's bar on the timeline needs a moment to grow.
await page.waitForTimeout(1_700);
await page.screenshot({ path: 'docs/images/inspector.png' });

agent.abort();
await Promise.all([browser.close(), inspector.close()]);
