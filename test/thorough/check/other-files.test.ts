// State that a hook shares with other files and with packages. Each program is run by Node itself, since a test runner
// rewrites imports, and each has a real run that shows what the check should say.

import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { NARROW, PATIENT } from '../../check/cast.ts';

const ROOT = resolve(import.meta.dirname, '../../..');

const KIT = `
  let isIn = false, offset = 0;
  export let isReady = false;
  export const status = { isUp: false };
  export const signIn = () => { isIn = true; }, isSignedIn = () => isIn;
  export const start = () => { isReady = true; status.isUp = true; };
  export const put = (object, key, value) => { object[key] = value; };
  export const show = (object) => JSON.stringify(object);
  class Moment { constructor(at) { this.parse(at); } parse(at) { this.date = at ? new Date(at) : new Date(); } year() { return this.date.getFullYear(); } }
  export const moment = (at) => new Moment(at);
  export class Timer { isPast(year) { return new Date().getFullYear() > year; } }
  export class Breaker { isClosed = false; constructor(events) { events.once('up', () => { this.isClosed = true; }); } }
  export const clock = () => ({ year: () => new Date().getFullYear() });
  export function watch(object, events) { events.once('up', () => { object.isWatched = true; }); }
  const patterns = new Map();
  export function matches(text, glob) {
    if (!patterns.has(glob)) patterns.set(glob, new RegExp(glob.replace('*', '.*')));
    return patterns.get(glob).test(text);
  }
`;

const FILES = {
  'node_modules/kit/package.json': '{ "type": "module", "exports": "./index.js" }',
  'node_modules/kit/index.js': KIT,
  'state.mjs': `
    export let isOpen = false, isLive = false;
    export const open = () => { isOpen = true; }, goLive = () => { isLive = true; };
    export const flags = { mayWipe: false }, admins = new Set(), sessions = new Map([['a', { isAdmin: false }]]);
    export const teams = new Map([['a', new Set()]]);
    export const LIMITS = Object.freeze({ count: 0 }), RULES = [{ level: 0 }], quota = { count: 0 }, quotaNow = () => quota;
    export const BY_LEVEL = { 1: [] }, BY_ROLE = { clerk: [] }, PLAN = { tier: 0 };
    export const OWNERS = new Set(), ownersNow = () => OWNERS, STAFF = new Set();
    export async function staffNow() { return STAFF; }
    export function newSet() { const set = new Set(); return set; }
    export const READERS = newSet();
    export const STAGES = [{ count: 0 }], CAPS = { cap: 0 }, SEATS = { seats: 0 }, GROUPS = [new Set()];
    export const settings = { isOn: false }, NAMES = new Set(['read']), MOST = 0;`,
  'friends.mjs': 'export default new Set();',
  'guests.mjs': 'export default new Set();',
  'barrel.mjs': `export { isLive as isUnlocked, goLive } from './state.mjs';
    export { default as circle } from './friends.mjs';`,
  'routes.mjs': `
    import { flags as switches, admins, sessions, teams, open, quotaNow, STAGES, RULES, CAPS, GROUPS } from './state.mjs';
    import * as state from './state.mjs';
    import invited from './guests.mjs';
    const grant = (group, name) => group.add(name);
    import { circle } from './barrel.mjs';
    const tenants = new Map([['b', state.PLAN]]), visitors = state.newSet();
    tenants.set('a', CAPS);
    export const routes = {
      open: () => open(),
      flag: () => { switches.mayWipe = true; },
      join: (id = 'a') => { const team = teams.get(id); team.add('me'); },
      raise: () => { quotaNow().count = 1; },
      order: (order) => { order.count = 1; },
      level: () => state.BY_LEVEL[1].push('me'),
      role: (role = 'clerk') => state.BY_ROLE[role].push('me'),
      own: () => state.ownersNow().add('me'),
      hire: async () => { const staff = await state.staffNow(); staff.add('me'); },
      upgrade: () => Object.assign(tenants.get('b'), { tier: 1 }),
      befriend: () => circle.add('me'),
      visit: () => visitors.add('me'),
      first: () => { RULES[0].level = 1; },
      group: () => GROUPS[0].add('me'),
      tenant: () => { tenants.get('a').cap = 1; },
      byName: (name = 'SEATS') => { state[name].seats = 1; },
      stages: () => { for (const stage of [...STAGES]) stage.count = 1; },
      invite: () => invited.add('me'),
      admin: () => grant(admins, 'me'),
      session: (id = 'a') => { const session = sessions.get(id); session.isAdmin = true; },
    };`,
};

/** Each gives `[mayWipe, execute, elsewhere]`: what the hook asks, what a tool does, and what other code does first. */
const BROKEN = {
  "another file's variable": ['[() => isOpen, , routes.open]', 'in state.mjs'],
  'a renamed re-export': ['[() => isUnlocked, goLive]', 'isUnlocked'],
  'a field that another file sets': ['[() => flags.mayWipe, , routes.flag]', 'in routes.mjs'],
  "a collection that another file's helper adds to": ['[() => admins.has("me"), , routes.admin]', 'in routes.mjs'],
  'an entry that another file looks up': ['[() => sessions.get("a").isAdmin, , routes.session]', 'in routes.mjs'],
  "a package's own variable": ['[() => kit.isSignedIn(), () => kit.signIn()]', 'isSignedIn()'],
  'the same, changed by no tool': ['[() => kit.isSignedIn(), , kit.signIn]', 'isSignedIn()'],
  "a package's object": ['[() => kit.status.isUp, () => kit.start()]', 'isUp'],
  "a package's exported variable": ['[() => isReady, () => kit.start()]', 'isReady'],
  'an object that a package is given': [
    '((own) => [() => own.isSet, () => kit.put(own, "isSet", true)])({})',
    'own.isSet',
  ],
  'an object that a package changes by itself': [
    '((events, breaker = new kit.Breaker(events)) => [() => breaker.isClosed, , () => events.emit("up")])(new EventEmitter())',
    'breaker.isClosed',
  ],
  'an object that a package was given earlier': ['[() => watched.isWatched, , () => wire.emit("up")]', 'in index.js'],
  'an object that a function hands out': ['[() => quota.count > 0, , routes.raise]', 'in routes.mjs'],
  'an entry of a copied list': ['[() => STAGES.some((one) => one.count > 0), , routes.stages]', 'in routes.mjs'],
  'the first entry of a list': ['[() => RULES.some((rule) => rule.level > 0), , routes.first]', 'in routes.mjs'],
  'the first collection of a list': ['[() => GROUPS.some((one) => one.has("me")), , routes.group]', 'in routes.mjs'],
  "an object in another file's own map": ['[() => CAPS.cap > 0, , routes.tenant]', 'in routes.mjs'],
  'an export that is looked up by name': ['[() => SEATS.seats > 0, , routes.byName]', 'in routes.mjs'],
  'a list under a number': ['[() => BY_LEVEL[1].includes("me"), , routes.level]', 'in routes.mjs'],
  'a list under a computed key': ['[() => BY_ROLE.clerk.includes("me"), , routes.role]', 'in routes.mjs'],
  'a set that a function hands out': ['[() => OWNERS.has("me"), , routes.own]', 'in routes.mjs'],
  'the same, awaited': ['[() => STAFF.has("me"), , routes.hire]', 'in routes.mjs'],
  'a field that Object.assign sets': ['[() => PLAN.tier > 0, , routes.upgrade]', 'in routes.mjs'],
  'a default export behind a barrel': ['[() => friends.has("me"), , routes.befriend]', 'in routes.mjs'],
  'a default export': ['[() => allowed.has("me"), , routes.invite]', 'in routes.mjs'],
  'a collection in a collection': ['[() => teams.get("a").has("me"), , routes.join]', 'in routes.mjs'],
  'a clock in what a package gives': ['[() => kit.clock().year() > 2999, , passTime]', 'the clock'],
  "a package's clock": ['[() => kit.moment().year() > 2999, , passTime]', 'the clock'],
  'a clock in a method of a new object': ['[() => new kit.Timer().isPast(2999), , passTime]', 'the clock'],
};

const CORRECT = {
  'a set that nothing changes': ['[() => NAMES.has("wipe")]', '"NAMES"'],
  'an object that a package only reads': ['[() => settings.isOn, () => kit.show(settings)]', '"settings.isOn"'],
  'a frozen field whose name other objects have too': ['[() => LIMITS.count > 0 || settings.isOn]', '"settings.isOn"'],
  'the same, in an object that is not passed on': ['[() => kept.count > 0]', '"kept.count"'],
  'a set from a function that makes others too': ['[() => READERS.has("me"), , routes.visit]', '"READERS"'],
  'a package with a cache': ['[() => kit.matches("wipe", "read*"), () => kit.matches("a", "b")]', 'matches()'],
};

const PROGRAM = `
  import { EventEmitter } from 'node:events';
  import { Agent, tool } from '${ROOT}/src/index.ts';
  import { check, neverRuns } from '${ROOT}/src/check/index.ts';
  import { scriptedModel } from '${ROOT}/src/testing/index.ts';
  import * as kit from 'kit';
  import { isReady } from 'kit';
  import { isUnlocked, goLive } from './barrel.mjs';
  import allowed from './guests.mjs';
  import friends from './friends.mjs';
  import { BY_LEVEL, BY_ROLE, OWNERS, STAFF, PLAN, READERS } from './state.mjs';
  import { routes } from './routes.mjs';
  import { isOpen, flags, admins, sessions, teams, settings, NAMES, LIMITS, RULES, STAGES, CAPS, SEATS, GROUPS, quota } from './state.mjs';

  const watched = {}, wire = new EventEmitter();
  kit.watch(watched, wire);
  const kept = { count: 0 };
  const passTime = () => { Date.prototype.getFullYear = () => 3000; };
  const cases = { ${Object.entries({ ...BROKEN, ...CORRECT })
    .map(([name, [code]]) => `${JSON.stringify(name)}: ${code}`)
    .join(',\n')} };
  const found = {};
  const runs = [];
  for (const [name, [mayWipe, execute = () => 'ok', elsewhere]] of Object.entries(cases)) {
    const options = {
      tools: [tool({ name: 'login', description: '', execute }), tool({ name: 'wipe', description: '', execute: () => 'ok' })],
      beforeToolCall: ({ toolCall }) => ({ block: toolCall.name === 'wipe' && !mayWipe() }),
    };
    const given = { properties: [neverRuns('wipe')], bounds: ${JSON.stringify(NARROW)}, budget: ${JSON.stringify(PATIENT)} };
    const { properties, assumptions } = await check(options, given);
    found[name] = { ...properties[0], assumptions: assumptions.join() };
    runs.push(async () => {
      await elsewhere?.();
      const model = scriptedModel([{ toolCalls: [{ name: 'login' }] }, { toolCalls: [{ name: 'wipe' }] }, 'Done.']);
      const { messages } = await new Agent({ ...options, model }).prompt('Go.');
      found[name].hasWiped = messages.some(({ toolName, started }) => toolName === 'wipe' && started);
    });
  }
  for (const run of runs) await run();
  console.log(JSON.stringify(found));
`;

let found;

beforeAll(async () => {
  await mkdir(join(ROOT, '.cache'), { recursive: true });
  const folder = await mkdtemp(join(ROOT, '.cache', 'other-files-'));
  for (const [name, text] of Object.entries({ ...FILES, 'main.mjs': PROGRAM })) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), text);
  }
  const args = ['--import', 'tsx', join(folder, 'main.mjs')];
  found = JSON.parse((await promisify(execFile)(process.execPath, args, { cwd: ROOT })).stdout);
  return () => rm(folder, { recursive: true });
});

test.each(Object.entries(BROKEN))('no proof rests on %s', (name, [, cause]) => {
  expect(found[name]).toMatchObject({ hasWiped: true, verdict: 'incomplete', note: expect.stringContaining(cause) });
});

test.each(Object.entries(CORRECT))('a proof may rest on %s, and says so', (name, [, assumed]) => {
  expect(found[name]).toMatchObject({ hasWiped: false, verdict: 'holds' });
  expect(found[name].assumptions).toContain(assumed);
});
