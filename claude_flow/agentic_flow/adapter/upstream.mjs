// The agentic-flow package that this process was started with, and the packages installed beside it.
import { readFileSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';

function findPackage() {
  try {
    const root = dirname(dirname(realpathSync(process.argv[1])));
    const { name, version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
    if (name !== 'agentic-flow') return undefined;
    return {
      root,
      version,
      load: (path) => import(pathToFileURL(join(root, 'dist', path))),
      require: createRequire(join(root, 'package.json')),
    };
  } catch {
    return undefined;
  }
}

/** Undefined in a launcher such as npx, which the adapter is loaded into as well. */
export const upstream = findPackage();
