// Preloaded into agentic-flow with `--import`, to make it speak JSON and obey its options.
// The protocol is described in docs/architecture.md.
import { readFileSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { format, parseArgs } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import { loadCatalogue } from './agents.mjs';
import { Failure, emit, fail, finish } from './protocol.mjs';

const TEXT_FLAGS = [
  'agent', 'provider', 'model', 'temperature', 'max-tokens', 'output-format', 'system',
  'db-path', 'k', 'domain', 'min-confidence', 'sort', 'limit',
];

/** The agentic-flow package that this process runs, if it is one. A launcher like npx is not. */
function findPackage() {
  try {
    const root = dirname(dirname(realpathSync(process.argv[1])));
    const { name, version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
    if (name !== 'agentic-flow') return undefined;
    return { root, version, load: (path) => import(pathToFileURL(join(root, 'dist', path))) };
  } catch {
    return undefined;
  }
}

/** A killed Python cannot end us, and nor can a killed launcher such as npx. */
function exitWithParent() {
  const launcher = process.ppid;
  const python = Number(process.env.CLAUDE_FLOW_PARENT_PID ?? launcher);
  setInterval(() => {
    try {
      process.kill(python, 0);
    } catch (error) {
      if (error.code === 'ESRCH') process.exit(1);
    }
    if (process.ppid !== launcher) process.exit(1);
  }, 200).unref();
}

async function adapt(upstream) {
  emit({ event: 'ready', version: upstream.version });
  if (parseInt(process.versions.node, 10) < 20) {
    throw new Failure('not_installed', `Node ${process.version} is too old: install 20 or newer.`);
  }
  exitWithParent();
  const { values: flags, positionals: [command, subcommand] } = parseArgs({
    options: Object.fromEntries(TEXT_FLAGS.map((name) => [name, { type: 'string' }])),
    strict: false,
  });

  // Stdout belongs to the protocol.
  console.log = console.info = (...parts) => {
    if (flags.verbose) console.error(format(...parts).slice(0, 2000));
  };
  // Python has already taken what it should from `.env`. The rest must not steer the run.
  createRequire(join(upstream.root, 'package.json'))('dotenv').config = () => ({ parsed: {} });

  if (command === 'reasoningbank') {
    const { reasoningbank } = await import('./reasoningbank.mjs');
    finish({ data: await reasoningbank(upstream, subcommand, flags) });
  } else if (command === 'agent') {
    const catalogue = await loadCatalogue(upstream);
    await upstream.load('agents/claudeAgentDirect.js'); // List only what could really run.
    finish({ data: catalogue() });
  } else {
    const catalogue = await loadCatalogue(upstream);
    const { prepareRun } = await import('./run.mjs');
    prepareRun(flags, catalogue);
  }
}

const upstream = isMainThread && findPackage();
if (upstream) await adapt(upstream).catch(fail);
