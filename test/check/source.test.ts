import { runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { mayCallUpdate, SharedVariables } from '../../src/check/hooks/source.ts';

/** From text, so that no build step renames anything. */
const codeOf = (source: string): unknown => runInThisContext(`(${source})`);

function isShared(writer: string, reader: string): boolean {
  const variables = new SharedVariables([{ name: 'execute', code: codeOf(writer), isRun: false }]);
  return variables.readIn(codeOf(reader)) !== undefined;
}

test.each([
  ['() => { isOpen = true; }', '() => !isOpen'],
  ['() => { fetch(`https://shop`); isOpen = true; }', '() => !isOpen'],
  ['() => { process.env.STAGE = "live"; }', '() => process.env.STAGE'],
  ['(args) => { ({ isAdmin } = args); }', '() => isAdmin'],
  ['() => paid++', '() => paid > 2'],
  ['() => roles.add("admin")', '() => [...roles].length'],
  ['() => Object.assign(session, { isAdmin: true })', '() => session.isAdmin'],
  ['() => { Object.assign(session, { isAdmin: true }); }', '() => session.isAdmin'],
  ['() => { const user = users.get("a"); user.isAdmin = true; }', '() => users.get("a").isAdmin'],
  ['async () => { await session.elevate(); }', '() => session.isAdmin'],
  ['(_, { context }) => { context.balance -= 60; }', '() => context.balance >= 0'],
  ['(_, { context }) => { context.isAdmin = true; }', '() => session.isAdmin'],
])('%s changes what %s reads', (writer, reader) => {
  expect(isShared(writer, reader)).toBe(true);
});

test.each([
  ['() => { log.push("ran"); }', '() => { log.push("asked"); }'],
  ['() => { logger.info("ran"); }', '({ args }) => { logger.info(args); return args.n > 1; }'],
  ['() => { log.info("ran"); }', '({ args }) => args.n > 1 && log.info(args)'],
  ['() => { seen.note("ran"); }', '({ args }) => { if (args.n > 1) seen.note(args); }'],
  ['() => { calls++; }', '() => { calls += 1; }'],
  ['() => { let total = 0; total += 1; }', '() => total > 1'],
  ['() => { block = true; }', '() => ({ block: true })'],
  ['() => { console.log("name = 1"); }', '({ toolCall }) => console.log(toolCall.name, name)'],
  ['({ path }) => paths.resolve(path)', '({ args }) => paths.resolve(args.path) === "/"'],
  ['(_, { context }) => { context.isOpen = true; }', '({ context }) => context.isOpen'],
])('%s changes nothing that %s reads from its closure', (writer, reader) => {
  expect(isShared(writer, reader)).toBe(false);
});

test.each([
  ['(args, { update }) => update(args)', true],
  ['({ a, b }, context) => context.update(a + b)', true],
  ['(args, context) => run(args, context)', true],
  ['(...given) => run(...given)', true],
  ['(args, context) => db.update(args, context.signal)', false],
  ['({ a, b }) => db.update(a, b)', false],
])('whether %s may call update', (source, expected) => {
  expect(mayCallUpdate(codeOf(source))).toBe(expected);
});
