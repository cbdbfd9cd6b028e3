// Gets a checkout ready for a benchmark: the right Node, the peers, and a fresh build.

import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { delimiter, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';

/** A path in the project. */
export const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

export const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));

/** Each peer's package, and the version that it is pinned to. */
export function peerVersions() {
  const { loopchart: _link, ...peers } = readJson(inProject('bench/package.json')).dependencies;
  return peers;
}

export function prepare({ build = true } = {}) {
  if (Number.parseInt(process.versions.node) < 24) {
    console.error(`The benchmarks need Node 24 or later, and this is ${process.version}. Put Node 24 first on PATH.`);
    process.exit(1);
  }
  if (!Object.entries(peerVersions()).every(isInstalled)) {
    console.error('Installing the peers in bench/node_modules.');
    npm('bench', 'ci', '--ignore-scripts');
  }
  if (build) npm('.', 'run', 'build');
}

/** Only LangGraph's checkpointer needs this addon, so it is compiled on first use and not with the install. */
export function prepareSqliteAddon() {
  const addon = 'bench/node_modules/better-sqlite3';
  if (existsSync(inProject(`${addon}/build/Release/better_sqlite3.node`))) return;
  console.error('Compiling better-sqlite3, once. This needs a C++ compiler and takes a few minutes.');
  // npm may be set to the headers of another Node than this one.
  npm(addon, 'run', 'build-release', `--nodedir=${dirname(dirname(process.execPath))}`);
}

function isInstalled([name, version]) {
  const manifest = inProject(`bench/node_modules/${name}/package.json`);
  return existsSync(manifest) && readJson(manifest).version === version;
}

function npm(folder, ...args) {
  const env = { ...process.env, PATH: dirname(process.execPath) + delimiter + process.env.PATH };
  execFileSync('npm', ['--loglevel=error', ...args], { cwd: inProject(folder), env, stdio: ['ignore', 2, 2] });
}
