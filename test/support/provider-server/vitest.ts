// The provider server, tied to the test that is running.

import { expect, onTestFinished } from 'vitest';
import { providerServer, type ProviderServer, type Script } from './index.ts';

/** Closes with the test, and fails it if a request was refused. A test that expects one takes it from `refusals`. */
export async function testServer(script?: Script): Promise<ProviderServer> {
  const server = await providerServer(script);
  onTestFinished(async () => {
    await server.close();
    expect(server.refusals).toEqual([]);
  });
  return server;
}
