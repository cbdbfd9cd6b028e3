// Answers that never end.

import { Agent } from 'loopchart';
import { Agent as Pool } from 'undici';
import { describe, expect, it } from 'vitest';
import { failureOf, fetchModel, listen } from '../../providers/setup.ts';
import { API_KEY, FACTORIES, framesOf, WIRES } from '../../support/provider-server/index.ts';

const ONCE = { retry: { attempts: 1 } };

describe.each(WIRES)('on the %s wire', (wire) => {
  it.each([
    ['line', 'data: {"a":"', 'x'],
    ['event', '', `data: ${'x'.repeat(2 ** 20)}\n`],
    ['run of unknown events', '', `data: {"type":"new","a":"${'x'.repeat(2 ** 20)}"}\n\n`],
    ['JSON answer', '{"a":"', 'x'],
  ])('an endless %s ends at the limit on a reply', async (shape, opening, piece) => {
    const encoder = new TextEncoder();
    const bytes = encoder.encode(piece.padEnd(2 ** 20, piece));
    const head = shape === 'JSON answer' ? opening : framesOf(wire, { text: 'Hi' })[0] + opening;
    let sent = 0;
    const endless = () =>
      new ReadableStream({
        start: (controller) => controller.enqueue(encoder.encode(head)),
        pull: (controller) => (sent++, controller.enqueue(bytes)),
      });
    const error = await failureOf(new Agent({ model: fetchModel(wire, endless) }).prompt('Go'));
    expect(error.message).toMatch(/longer than 64000000/);
    expect(sent).toBeLessThan(70);
  });

  it.each([{}, { dispatcher: new Pool() }])(
    'an endless error body is cut, and its connection closed',
    async (options) => {
      let sent = 0;
      let closed: Promise<unknown> | undefined;
      const baseURL = await listen((_, response) => {
        closed = new Promise((resolve) => response.on('close', resolve));
        const pump = () => (sent++, response.write('x'.repeat(2 ** 20)));
        response.writeHead(500).on('drain', pump);
        pump();
      });
      const model = FACTORIES[wire]('test-model', { apiKey: API_KEY, baseURL, ...options });
      expect((await failureOf(new Agent({ model, ...ONCE }).prompt('Go'))).code).toBe('server_error');
      await closed;
      expect(sent).toBeLessThan(50);
    },
  );
});
