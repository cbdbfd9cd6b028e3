// What is found by following the user's functions, with the real values of their closures.

import assert from 'node:assert';
import crypto from 'node:crypto';
import fs from 'node:fs';
import timers from 'node:timers/promises';
import { runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { codeOfSchema } from '../../src/check/code/schemas.ts';
import { sharedBy } from '../../src/check/code/module-names.ts';
import { parseSource } from '../../src/check/code/syntax.ts';
import { UserCode } from '../../src/check/code/user-code.ts';

const STATE = `
  let isOpen = false, paid = 0, user, performance;
  const roles = new Set(), log = [], users = new Map([['a', {}]]), context = { balance: 100 };
  const session = new (class { #level = 0; #seen = new Set(); isAdmin = false;
    elevate() { this.isAdmin = true; } raise() { this.#level++; } get level() { return this.#level; }
    see(name) { this.#seen.add(name); } hasSeen(name) { return this.#seen.has(name); } })();
  const logger = { lines: 0, info() { if (this.lines++ > 9) this.lines = 0; } };
  const shop = { limit: 100, refunds: 0, refund() { this.refunds++; } };
  const open = () => { isOpen = true; }, mayPass = () => isOpen, wrap = (inner) => (...args) => inner?.(...args);
  const mark = (object) => { object.isAdmin = true; }, note = (entry) => { log.push(entry); };
  const trail = { entries: [], log(entry) { this.entries.push(entry); }, info: () => ({ isOpen }) };
  const child = new (class extends class { go() { this.isGone = true; } } { go() { super.go(); } })();
  const passOn = (from, key) => ({ get open() { return from[key]; } }), compiled = passOn({ get open() { return open; } }, 'open');
  const pino = Object.assign(new (class {})(), { child: fs.Dirent.prototype.isFile, info: console.info, warn: console.warn });
  const crowd = Array.from({ length: 300 }, () => ({})), last = crowd[299];
  class Gate { isPast(time) { return Date.now() > time; } }
  const requireOpen = () => { if (!isOpen) throw new Error('Closed.'); };
`;

/** From text, so that no build step renames anything. The helpers count only as far as these two call them. */
function codeFor(execute: string, hook = '() => {}') {
  const made = runInThisContext(
    `(schema, assert, crypto, fs, timers) => { ${STATE} return [${execute}, ${hook}, context]; }`,
  )(z.object({}), assert, crypto, fs, timers);
  const tool = { name: 'x', description: 'x', execute: made[0] };
  return {
    code: new UserCode([{ beforeToolCall: made[1], context: made[2] }], [tool]),
    tool,
    hook: made[1],
  };
}

function causeOf(execute: string, reader: string): string | undefined {
  const { code, hook } = codeFor(execute, reader);
  return code.dependenceOf(hook)?.cause;
}

test.each([
  ['() => { isOpen = true; }', '() => !isOpen'],
  ['() => { process.env.STAGE = "live"; }', '() => process.env.STAGE'],
  ['(args) => { ({ isOpen } = args); }', '() => isOpen'],
  ['() => trail.log("in")', '() => trail.entries.length > 0'],
  ['() => open()', '() => trail.info().isOpen'],
  ['() => child.go()', '() => child.isGone'],
  ['() => compiled.open()', '() => isOpen'],
  ['() => open()', '() => { assert(isOpen); }'],
  ['() => { user = "{}"; }', '() => { try { decodeURI(user); } catch { return { block: true }; } }'],
  ['() => { last.isVip = true; }', '() => crowd.some((one) => one.isVip)'],
  ['(args) => { crowd[args.at].isVip = true; }', '() => last.isVip'],
  ['() => paid++', '() => paid > 2'],
  ['() => roles.add("admin")', '() => [...roles].length'],
  ['() => roles.add("admin")', '() => roles.size > 0'],
  ['() => log.push(1)', '() => log.length > 0'],
  ['() => Object.assign(session, { isAdmin: true })', '() => session.isAdmin'],
  ['() => { const one = users.get("a"); one.isAdmin = true; }', '() => users.get("a").isAdmin'],
  [
    '() => { for (const [, one] of users) one.isAdmin = true; }',
    '() => [...users.values()].some((one) => one.isAdmin)',
  ],
  ['async () => { await session.elevate(); }', '() => session.isAdmin'],
  ['() => session.raise()', '() => session.level > 1'],
  ['() => session.see("a")', '() => session.hasSeen("a")'],
  ['session.elevate.bind(session)', '() => session.isAdmin'],
  ['() => session.elevate.call(session)', '() => session.isAdmin'],
  ['() => open()', '() => mayPass()'],
  ['wrap(open)', 'wrap(mayPass)'],
  ['() => mark(session)', '() => { const { isAdmin } = session; return { block: !isAdmin }; }'],
  ['() => { setTimeout(open); }', '() => { requireOpen(); }'],
  ['() => { user = [1].find((user) => user); }', '() => user'],
  ['() => { performance = true; }', '() => performance'],
  ['(_, { context: given }) => { given.balance -= 60; }', '() => context.balance >= 0'],
  ['() => open()', '({ args }) => { args.isLive = isOpen; }'],
])('%s changes what %s reads', (execute, reader) => {
  expect(causeOf(execute, reader)).toContain('which the execute of x changes');
});

test.each([
  ['() => { log.push("ran"); }', '() => { log.push("asked"); }'],
  ['() => note("ran")', '({ toolCall }) => { note({ at: Date.now(), id: toolCall.id }); }'],
  ['() => { logger.info("ran"); }', '({ args }) => args.n > 1 && logger.info(args)'],
  ['() => shop.refund()', '({ args }) => args.amount > shop.limit'],
  ['() => trail.log("ran")', '() => { trail.log("asked"); }'],
  ['() => {}', '() => { try { fs.appendFileSync("log", ""); } catch (error) { console.error(error); } }'],
  ['() => note("ran")', '() => { try { log.push(new Date().toISOString()); } catch { return { block: true }; } }'],
  [
    '() => note("ran")',
    '() => { try { log.push(String(log.length), new Date(Date.now())); } catch { return { block: true }; } }',
  ],
  ['() => pino.child({})', '() => { try { pino.child({}).info("asked"); } catch { return { block: true }; } }'],
  ['() => { paid++; }', '() => crowd.some((one) => one.isVip)'],
  ['() => { paid++; }', '() => { paid += 1; }'],
  ['() => { let paid = 0; paid += 1; }', '() => paid > 1'],
  ['() => { isOpen = true; }', '() => ({ isOpen: true })'],
  ['(args) => schema.parse(args)', 'async ({ args }) => (await schema.parseAsync(args)).n > 1'],
  ['(_, { context }) => { context.isOpen = true; }', '({ context }) => context.isOpen'],
  ['() => {}', '() => { const seen = []; seen.push(1); return seen.length > 0; }'],
])('%s changes nothing that %s reads from its closure', (execute, reader) => {
  expect(causeOf(execute, reader)).toBeUndefined();
});

test.each([
  ['() => Date.now() > 5', 'the clock'],
  ['() => new Date().getHours() < 9', 'the clock'],
  ['() => crypto.randomInt(9) === 0', 'a random number'],
  ['() => fs.promises.stat("a").then(() => true, () => false)', 'the file system'],
  ['async () => (await timers.setImmediate(1)) > 0', 'a service'],
  ['async () => (await timers.setImmediate`select`).length > 0', 'a service'],
  ['() => new Intl.DateTimeFormat().format()', 'the clock'],
  ['() => new Gate().isPast(5)', 'the clock'],
  ['async () => (await import("node:os")).uptime() > 5', 'imports as it runs'],
  ['() => Math.random() < 0.5', 'a random number'],
  ['async () => (await fetch("http://127.0.0.1")).ok', 'a service'],
  ['() => mayPass()', '"isOpen", which a function in'],
  ['((revocable) => (revocable.revoke(), () => revocable.proxy.isOpen))(Proxy.revocable({}, {}))', 'cannot follow'],
  ['() => ++paid > 3', '"paid", which beforeToolCall changes'],
])('%s reads %s', (reader, words) => {
  expect(causeOf('() => {}', reader)).toContain(words);
});

test.each([
  ['(args, { update }) => update(args)', true],
  ['({ a, b }, given) => given.update(a + b)', true],
  ['wrap((args, given) => given.update(args))', true],
  ['(...given) => schema.parse(...given)', true],
  ['wrap((args) => args.n)', false],
  ['wrap(undefined)', false],
  ['(args, given) => shop.update(args, given.signal)', false],
])('whether %s may call update', (source, expected) => {
  const { code, tool } = codeFor(source);
  expect(code.mayCallUpdate(tool)).toBe(expected);
});

test('a variable is known between modules by the name of its export', () => {
  const source = 'import { a as b } from "x"; export let c; let d, e; export { d as f };';
  expect(Object.fromEntries(sharedBy(parseSource(source)!))).toEqual({ b: 'a', c: 'c', d: 'f' });
});

test("the user's functions in a schema are found, and none of the library's", () => {
  const own = [(n: number) => n > 0, (n: number) => n + 1, () => 7, () => {}] as const;
  const schema = z.object({
    a: z.number().refine(own[0]),
    b: z.array(z.number().transform(own[1])),
    c: z.number().default(own[2]),
    d: z.string().min(1).superRefine(own[3]),
  });
  expect(new Set(codeOfSchema(schema))).toEqual(new Set(own));
});
