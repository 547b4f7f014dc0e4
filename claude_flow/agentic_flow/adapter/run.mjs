// An agent run. agentic-flow loads the agent, picks the route and builds the request. The adapter
// corrects that request as it leaves, and reads the reply itself: the way back through agentic-flow
// loses events, usage and errors, and retries on its own.
import { existsSync, readFileSync } from 'node:fs';
import { Server } from 'node:http';
import { basename } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { readAnswer } from './answer.mjs';
import { Failure, concluded, fail, finish } from './protocol.mjs';
import { PROVIDERS } from './providers.mjs';

const FORMATS = {
  text: 'Answer in plain text, without Markdown formatting.',
  markdown: 'Answer in Markdown.',
  json: 'Answer with a single valid JSON value and nothing else.',
};

// Node's fetch gives up on a silent server after 300 s. Only the caller's timeout should.
const patientDispatcher = {
  dispatch: (options, handler) =>
    globalThis[Symbol.for('undici.globalDispatcher.1')].dispatch(
      { ...options, headersTimeout: 0, bodyTimeout: 0 },
      handler,
    ),
};

/** Puts agentic-flow's proxy on a free loopback port that serves this run alone. */
function confineProxy() {
  const proxy = {};
  const { listen } = Server.prototype;
  Server.prototype.listen = function (...args) {
    proxy.token = crypto.randomUUID();
    const [app] = this.listeners('request');
    this.removeAllListeners('request').on('request', (request, response) =>
      request.headers['x-run-token'] === proxy.token ? app(request, response) : response.writeHead(403).end());
    proxy.port = new Promise((resolve) => this.once('listening', () => resolve(this.address().port)));

    // agentic-flow now sleeps to let the proxy start. The request awaits `proxy.port` instead.
    const { setTimeout } = globalThis;
    globalThis.setTimeout = (callback, delay, ...rest) => {
      if (delay !== 1500 && delay !== 2000) return setTimeout(callback, delay, ...rest);
      globalThis.setTimeout = setTimeout;
      return setTimeout(callback, 0, ...rest);
    };
    return listen.call(this, 0, '127.0.0.1', args.find((arg) => typeof arg === 'function'));
  };
  return proxy;
}

function applyOptions(body, flags) {
  body.model = flags.model;
  if (flags.temperature !== undefined) body.temperature = Number(flags.temperature);
  if (flags['max-tokens'] !== undefined) body.max_tokens = Number(flags['max-tokens']);
  body.system = [flags.system ?? body.system, FORMATS[flags['output-format']]].filter(Boolean).join('\n\n');
}

/** Takes over `fetch`. The first call is the agent's; on a proxied route the second is the proxy's. */
function interceptRequests(flags, provider, proxy, details) {
  const { fetch } = globalThis;
  let asked;

  async function send({ url, headers, body }) {
    try {
      return await fetch(url, { method: 'POST', headers, body: JSON.stringify(body), dispatcher: patientDispatcher });
    } catch (error) {
      if (!URL.canParse(url)) throw new Failure('config', `The endpoint set for ${flags.provider} is not a URL.`);
      const reason = error.cause?.message || error.cause?.code || error.message;
      throw new Failure('network', `Cannot reach ${flags.provider} at ${new URL(url).origin}: ${reason}`);
    }
  }

  async function relay(url, init) {
    const request = { url: String(url), headers: new Headers(init.headers), body: JSON.parse(init.body) };
    if (asked) {
      provider.correct(request, asked);
    } else {
      // V8 would start optimising fetch's WebAssembly parser, and our exit would wait 100 ms for it.
      if (!provider.local) setFlagsFromString('--wasm-tiering-budget=2000000000');
      asked = request.body;
      applyOptions(asked, flags);
      if (proxy.port) {
        request.url = `http://127.0.0.1:${await proxy.port}${new URL(request.url).pathname}`;
        request.headers.set('x-run-token', proxy.token);
      }
    }
    finish({ ...(await readAnswer(await send(request), provider)), ...details });
  }

  // A local model fetches its own files; those requests are not ours.
  globalThis.fetch = (url, init) =>
    init?.method !== 'POST' || (asked && provider.local) ? fetch(url, init) : relay(url, init).catch(fail);
}

function unknownAgent(wanted, { agents, skipped }) {
  const names = agents.map(({ name }) => ({ name }));
  if (names.some(({ name }) => name === wanted)) return undefined;
  return new Failure('unknown_agent', wanted, { data: { agents: names, skipped } });
}

/** Sets the run up. agentic-flow's own entry point makes it, once this has returned. */
export function prepareRun(flags, catalogue) {
  const provider = PROVIDERS[flags.provider];
  if (provider.key && !process.env[provider.key]) {
    const missingKey = new Failure('auth', `${provider.key} is not set. Export it, or put it in a .env file.`);
    throw unknownAgent(flags.agent, catalogue()) ?? missingKey;
  }
  if (/[^!-~]/.test(process.env[provider.key] ?? '')) {
    throw new Failure('auth', `${provider.key} holds a space, a line break or a curly quote. Copy it again.`);
  }
  // Reading every agent is slow, so we look for the cause only if agentic-flow gives up.
  process.on('exit', () => {
    const failure = !concluded && unknownAgent(flags.agent, catalogue());
    if (failure) fail(failure);
  });

  // The model stays out of these arguments, where a name with a slash would select OpenRouter.
  const task = readFileSync(0, 'utf8');
  process.argv.splice(2, Infinity, '--agent', flags.agent, '--task', task, '--provider', flags.provider);
  if (flags.verbose) process.argv.push('--verbose');
  // A local file that was meant to replace this agent, but is not valid, must not pass unnoticed.
  const skipped = existsSync('.claude/agents') ? catalogue().skipped : [];
  const details = { skipped: skipped.filter((file) => basename(file, '.md') === flags.agent) };
  interceptRequests(flags, provider, confineProxy(), details);
}
