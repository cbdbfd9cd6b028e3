// The working folder. Every path from the model passes through here before it touches the disk.

import { lstat, realpath } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';

const SECRET_NAMES = [
  /^\.env(?!\.(example|sample|template)$)|\.env$|^\.dev\.vars$/,
  // A Git folder holds remote URLs with tokens, and hooks that would run whatever was written there.
  /^\.(git|ssh|gnupg|aws|azure|gcloud|kube|docker)$/,
  /^[._](npmrc|yarnrc\.yml|pypirc|netrc|pgpass|htpasswd|git-credentials|\w+_history)$/,
  /^id_(rsa|dsa|ecdsa|ed25519)/,
  /^\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?$/,
  /\.(pem|key|p12|pfx|jks|keystore|kdbx|tfstate|tfvars)$/,
];

export const isSecret = (name: string): boolean => SECRET_NAMES.some((pattern) => pattern.test(name.toLowerCase()));

export class Workspace {
  readonly root: string;

  private constructor(root: string) {
    this.root = root;
  }

  static async open(folder: string): Promise<Workspace> {
    const root = await realpath(folder).catch(() => undefined);
    if (!root || !(await lstat(root)).isDirectory()) throw new Error(`${folder} is not a folder.`);
    return new Workspace(root);
  }

  /** The real path of a file that may not exist yet. Throws if it is outside the folder, or may hold secrets. */
  async locate(path: string): Promise<string> {
    // Checked as written, so that nothing outside is even looked up, and again where its links lead.
    const written = this.#allowed(resolve(this.root, path), path);
    return this.#allowed(await followLinks(written, path), path);
  }

  nameOf(file: string): string {
    return relative(this.root, file) || '.';
  }

  #allowed(file: string, path: string): string {
    const inside = relative(this.root, file);
    const names = inside.split(sep);
    if (names[0] === '..' || isAbsolute(inside))
      throw new Error(`${path} is outside the working folder. Use a path inside it.`);
    if (names.some(isSecret)) throw new Error(`${path} may hold secrets, so it is neither read nor written.`);
    return file;
  }
}

async function followLinks(file: string, path: string): Promise<string> {
  const exists = await lstat(file).catch(() => undefined);
  if (!exists) return join(await followLinks(dirname(file), path), basename(file));
  // Writing to a broken link would create its target, wherever that is.
  return realpath(file).catch(() => Promise.reject(new Error(`${path} goes through a broken link.`)));
}
