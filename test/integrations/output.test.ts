import { Agent } from 'loopchart';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { WIRES } from '../support/provider-server/index.ts';
import { testServer } from '../support/provider-server/vitest.ts';
import { spyTool } from '../support/script.ts';

const output = z.object({ city: z.string(), degrees: z.number() });
const ANSWER = { city: 'Oslo', degrees: 4 };

describe.each(WIRES)('a typed final answer over %s', (wire) => {
  test('follows a tool turn with thinking, and its schema is sent for that run only', async () => {
    const server = await testServer([
      { thinking: 'Hm', calls: [{ name: 'weather' }] },
      JSON.stringify(ANSWER),
      'Plain',
    ]);
    const agent = new Agent({ model: server.model(wire), tools: [spyTool('weather')] });
    expect((await agent.prompt('Oslo?', { output })).output).toEqual(ANSWER);
    expect(await agent.prompt('Thanks')).not.toHaveProperty('output');
    expect(server.requests.map(({ body }) => JSON.stringify(body).includes('JSON Schema'))).toEqual([
      true,
      true,
      false,
    ]);
  });

  test('is corrected, with the faulty field named', async () => {
    const server = await testServer([
      'It is cold.',
      '{"city":"Oslo"}',
      `\`\`\`json\r\n${JSON.stringify(ANSWER)}\r\n\`\`\``,
    ]);
    expect((await new Agent({ model: server.model(wire) }).prompt('Oslo?', { output })).output).toEqual(ANSWER);
    expect(JSON.stringify(server.requests[2].body)).toContain('- degrees:');
  });

  test('fails after two corrections', async () => {
    const server = await testServer(() => 'It is cold.');
    const running = new Agent({ model: server.model(wire) }).prompt('Oslo?', { output });
    await expect(running).rejects.toMatchObject({ code: 'invalid_output' });
    expect(server.requests).toHaveLength(3);
  });

  test('is not taken from a reply that was cut, though it fits', async () => {
    const server = await testServer([{ text: JSON.stringify(ANSWER), stop: 'length' }]);
    const result = await new Agent({ model: server.model(wire) }).prompt('Oslo?', { output });
    expect([result.reason, result.output]).toEqual(['truncated', undefined]);
  });
});
