// Images and files: how they are sent, and what happens when a provider refuses them.

import { Agent, ModelError, runLoop, textOf, toolResult } from 'loopchart';
import { scriptedModel } from 'loopchart/testing';
import { describe, expect, it } from 'vitest';
import { PROVIDERS, refusal, startOn } from './every-provider.ts';
import { anyTool, call, failureOf, start } from './setup.ts';

const image = (name: string | number) =>
  ({ type: 'image', mimeType: 'image/png', data: `iVBORw0KGgoX${name}X`.padEnd(24, 'A') }) as const;
const imagesIn = (body: string): string[] => [...body.matchAll(/iVBORw0KGgoX(\w+?)X/g)].map((found) => found[1]!);
const file = (mimeType: string, bytes: Buffer | string, name = 'report') =>
  ({ type: 'file', mimeType, name, data: Buffer.from(bytes).toString('base64') }) as const;
const PDF = file('application/pdf', '%PDF-1.7 one page');
const ZIP = file('application/zip', 'PK\x03\x04');
const ask = (...blocks: any[]) => [{ type: 'text', text: 'Look.' }, ...blocks] as any;
const giving = (content: () => any[], isError = false) => [
  anyTool('echo', () => toolResult({ content: content(), isError })),
];

describe.each(PROVIDERS)('images on %s', (provider) => {
  it('are halved when there are too many, the oldest first, and stay left out', async () => {
    let shots = 0;
    const answer = (body: string) => {
      if (imagesIn(body).length > 4) return refusal('Too much media: 0 document pages + 5 images > 4');
      return shots < 7 ? { calls: [call()] } : 'Done.';
    };
    const { agent, bodies, eventsOf } = await startOn(provider, answer, { tools: giving(() => [image(++shots)]) });
    expect((await agent.prompt('Go')).text).toBe('Done.');
    expect(imagesIn(bodies.at(-1)!)).toEqual(['4', '5', '6', '7']);
    expect(bodies.at(-1)!.match(/provider refused it/g)).toHaveLength(3);
    expect(eventsOf('retry')).toMatchObject([{ delayMs: 0, error: { code: 'media_rejected' } }]);
  });

  it('lose only the one that cannot be read, also after the history was saved and loaded', async () => {
    const answer = (body: string) => (imagesIn(body).includes('bad') ? refusal('Could not process image') : 'Seen.');
    const { agent, bodies, settings } = await startOn(provider, answer);
    await agent.prompt(ask(image('old')));
    await agent.prompt(ask(image('bad'), image('good')));
    const before = bodies.length;
    const messages = JSON.parse(JSON.stringify(agent.state.messages));
    await new Agent({ ...settings, messages }).prompt(ask(image('new')));
    expect(bodies.slice(before).map(imagesIn)).toEqual([['old', 'good', 'new']]);
    expect(imagesIn(JSON.stringify(messages))).toEqual(['old', 'bad', 'good']);
  });

  it.each([
    [400, 'messages[3]: unknown variant `image_url`, expected `text`'],
    [404, 'No endpoints found that support image input'],
    [500, 'image input is not supported - hint: if this is unexpected, you may need to provide the mmproj'],
    [400, 'messages[1].content must be a string'],
    [400, 'local is not a multimodal model'],
  ])('become notes for a text-only model (%i %s), and go to the next model again', async (status, message) => {
    let blind = true;
    const answer = (body: string) => (blind && imagesIn(body).length ? refusal(message, status) : 'Done.');
    const { agent, bodies, modelNamed } = await startOn(provider, answer);
    expect((await agent.prompt(ask(image(1), image(2), image(3)))).text).toBe('Done.');
    expect(bodies).toHaveLength(2);
    blind = false;
    agent.configure({ model: modelNamed('other') });
    await agent.prompt('Now?');
    expect(imagesIn(bodies.at(-1)!)).toEqual(['1', '2', '3']);
  });

  it('become notes when the server refuses them and gives no reason', async () => {
    const answer = (body: string) => (imagesIn(body).length ? refusal('Param Incorrect') : 'Done.');
    const { agent } = await startOn(provider, answer);
    expect((await agent.prompt(ask(image(1), image(2)))).text).toBe('Done.');
  });

  it('are cut when they make the body too large', async () => {
    const answer = (body: string) => (imagesIn(body).length > 1 ? refusal('Too large', 413) : 'Done.');
    const { agent, bodies } = await startOn(provider, answer);
    await agent.prompt(ask(image(1), image(2)));
    expect(imagesIn(bodies.at(-1)!)).toEqual(['2']);
  });

  it('are all kept when they were not the cause', async () => {
    let message = 'temperature is out of range';
    const { agent, bodies } = await startOn(provider, () => (message ? refusal(message) : 'Done.'));
    expect([(await failureOf(agent.prompt(ask(image(1))))).code, bodies.length]).toEqual(['invalid_request', 1]);
    message = 'The tool that draws an image is unknown.';
    expect((await failureOf(agent.prompt('Again'))).code).toBe('invalid_request');
    message = '';
    await agent.prompt('Again');
    expect(imagesIn(bodies.at(-1)!)).toEqual(['1']);
  });
});

it('keeps the newest of a hundred images for a server that takes one', async () => {
  const count = ({ messages }: any) => imagesIn(JSON.stringify(messages));
  const tooMany = new ModelError('media_rejected', 'At most 1 image', { mediaFault: 'amount' });
  const model = scriptedModel((request) => (count(request).length > 1 ? tooMany : 'Done.'));
  await new Agent({ model }).prompt(ask(...Array.from({ length: 100 }, (_, at) => image(at))));
  expect(count(model.requests.at(-1))).toEqual(['99']);
});

it('ends a run whose model refuses media for ever', async () => {
  const model = scriptedModel(() => new ModelError('media_rejected', 'No'));
  expect((await failureOf(new Agent({ model }).prompt(ask(image(1))))).code).toBe('media_rejected');
  expect(model.requests).toHaveLength(7);
});

describe.each(PROVIDERS)('files on %s', (provider) => {
  const afterOneCall = (_body: string, at: number) => (at ? 'Done.' : { calls: [call()] });

  it.each([false, true])('reach the model from a prompt and from a result (isError: %s)', async (isError) => {
    const tools = giving(() => [PDF, file('text/csv', 'Größe,2')], isError);
    const { agent, bodies } = await startOn(provider, afterOneCall, { tools, id: 'claude-x' });
    await agent.prompt(ask(PDF, file('application/json', '[1,2,3]')));
    expect(bodies[1]!.split(PDF.data)).toHaveLength(3);
    for (const text of ['[1,2,3]', 'Größe,2']) expect(bodies[1]).toContain(text);
  });

  it.each([
    [ZIP, /application\/zip.*takes only PDFs/],
    [{ ...PDF, type: 'image' }, /PDF, which belongs in a block of type 'file'/],
    [{ ...PDF, type: 'image', mimeType: 'image/png' }, /PDF, which belongs/],
  ])('are refused in input, and are a note in a result or an earlier history: %#', async (block, words) => {
    const { agent, bodies, settings } = await startOn(provider, afterOneCall, { tools: giving(() => [block]) });
    await expect(async () => agent.prompt(ask(block))).rejects.toThrow(words);
    expect(() => agent.steer(ask(block))).toThrow(words);
    expect(agent.state.messages).toEqual([]);
    await expect(async () => runLoop(ask(block), settings)).rejects.toThrow(words);
    await new Agent({ ...settings, messages: [{ role: 'user', content: [block] }] }).prompt('Go');
    expect(bodies[1]!.match(/was left out/g)).toHaveLength(2);
    expect(bodies[1]).not.toContain(block.data);
  });

  it('become notes when the server refuses them, and its images and text files stay', async () => {
    const answer = (body: string) => (body.includes(PDF.data) ? refusal("Invalid value: 'file'.") : 'Done.');
    const { agent, bodies } = await startOn(provider, answer);
    await agent.prompt(ask(PDF, image(1), file('text/plain', 'Kept words')));
    expect([imagesIn(bodies[1]!), bodies[1]!.includes('Kept words')]).toEqual([['1'], true]);
  });
});

it.each([
  [
    'anthropic',
    {},
    { type: 'document', source: { type: 'base64', media_type: PDF.mimeType, data: PDF.data }, title: 'report' },
  ],
  [
    'responses',
    {},
    { type: 'input_file', filename: 'report.pdf', file_data: `data:application/pdf;base64,${PDF.data}` },
  ],
  [
    'chat',
    {},
    { type: 'file', file: { filename: 'report.pdf', file_data: `data:application/pdf;base64,${PDF.data}` } },
  ],
  ['chat', { dialect: 'mistral' }, { type: 'document_url', document_url: `data:application/pdf;base64,${PDF.data}` }],
] as const)('spells a PDF for %s %j', async (wire, modelOptions, part) => {
  const { agent, body } = await start(wire, ['Done.'], { modelOptions });
  await agent.prompt([PDF]);
  expect((body().messages ?? body().input)[0].content).toMatchObject([part]);
});

it.each([
  ['a byte order mark', 'text/plain', Buffer.from('\ufeffGröße')],
  ['UTF-16', 'text/plain', Buffer.from('\ufeffGröße', 'utf16le')],
  ['Windows-1252', 'text/csv', Buffer.from('Größe', 'latin1')],
  ['a named charset', 'text/html; charset=utf-16le', Buffer.from('Größe', 'utf16le')],
])('reads a text file with %s', async (_, mimeType, bytes) => {
  const { agent, body } = await start('anthropic', ['Done.'], { modelOptions: { id: 'claude-x' } });
  await agent.prompt([file(mimeType, bytes)]);
  expect(body().messages[0].content[0].source).toEqual({ type: 'text', media_type: 'text/plain', data: 'Größe' });
});

it('refuses a file whose data is plain text, in a prompt and in a result', async () => {
  const plain = { type: 'file', mimeType: 'text/plain', data: 'hello world' } as const;
  const { agent } = await start('chat', [{ calls: [call({}, 'a', 'read')] }, 'Done.'], {
    tools: [anyTool('read', () => toolResult({ content: [plain] }))],
  });
  await expect(async () => agent.prompt([plain])).rejects.toThrow(/as base64/);
  expect(textOf((await agent.prompt('Go')).messages[2])).toMatch(/as base64/);
});
