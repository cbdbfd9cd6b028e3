import { expect, onTestFinished, test, vi } from 'vitest';
import { Source } from '../../src/inspect/page/source.ts';
import { FORMAT, toLine, VERSION } from '../../src/inspect/trace.ts';

test('the page’s clock runs on from the latest entry, also if the header was read late', async () => {
  let clock = 0;
  const now = vi.spyOn(performance, 'now').mockImplementation(() => clock);
  const header = { format: FORMAT, version: VERSION, startedAt: new Date(0).toISOString(), now: 0 };
  const text = toLine(header) + toLine({ t: 5_000, agent: 1, type: 'pause', before: 'a request' });
  const body = new ReadableStream({ start: (stream) => stream.enqueue(new TextEncoder().encode(text)) });
  vi.stubGlobal('fetch', async () => new Response(body));
  vi.stubGlobal('sessionStorage', { getItem: () => null });
  vi.stubGlobal('location', new URL('http://127.0.0.1/?token=t'));
  onTestFinished(() => {
    vi.unstubAllGlobals();
    now.mockRestore();
  });

  const source = await new Promise((resolve) => {
    const reading = new Source(() => resolve(reading), expect.fail);
    void reading.connect();
  });
  clock += 300;
  expect(source.now).toBe(5_300);
});
