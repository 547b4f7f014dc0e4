// One POST, with the call's own proxy and certificates. Only the caller's deadline ends a wait.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import { Failure } from './protocol.mjs';
import { upstream } from './upstream.mjs';

const MAX_REDIRECTS = 5;
const MAX_REMEMBERED_SETUPS = 16;
// Servers drop an idle connection after 5 s or more. A request sent as they do so would fail.
const KEEP_ALIVE = { keepAlive: true, timeout: 4000, maxFreeSockets: 32 };

const plainAgent = new http.Agent(KEEP_ALIVE);
const secureSetups = new Map();

function certificates(variables, name) {
  try {
    return variables[name] ? readFileSync(variables[name], 'utf8') : '';
  } catch (error) {
    throw new Failure('config', `${name} cannot be read: ${error.message}`);
  }
}

/** Connections are shared only by calls with the same proxy and the same trusted certificates. */
function secureSetup(proxy, variables) {
  const trusted = certificates(variables, 'SSL_CERT_FILE');
  const key = `${proxy}\n${trusted}`;
  if (!secureSetups.has(key)) {
    if (secureSetups.size >= MAX_REMEMBERED_SETUPS) secureSetups.clear();
    const { createSecureContext, rootCertificates } = upstream.require('node:tls');
    // Naming any certificates replaces all the usual ones, so those are named again.
    const ca = trusted ? [trusted, certificates(process.env, 'NODE_EXTRA_CA_CERTS'), ...rootCertificates] : undefined;
    const secureContext = createSecureContext({ ca: ca?.filter(Boolean) });
    const agent = proxy
      ? new (upstream.require('https-proxy-agent').HttpsProxyAgent)(proxy.href)
      : new (upstream.require('node:https').Agent)(KEEP_ALIVE);
    secureSetups.set(key, { agent, secureContext });
  }
  return secureSetups.get(key);
}

/** Where to connect, and with which options. A proxy tunnels https, and forwards plain http. */
function connection(url, headers, proxy, variables) {
  if (url.protocol === 'https:') return [url, { headers, ...secureSetup(proxy, variables) }];
  if (!proxy) return [url, { headers, agent: plainAgent }];
  const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString('base64');
  const authorization = proxy.username && { 'proxy-authorization': `Basic ${login}` };
  return [new URL(proxy.origin), { path: url.href, headers: { ...headers, ...authorization, host: url.host } }];
}

function send(target, options, payload) {
  return new Promise((resolve, reject) => {
    const { request } = upstream.require(`node:${target.protocol.slice(0, -1)}`);
    request(target, { method: 'POST', ...options }, resolve).on('error', reject).end(payload);
  });
}

function proxyFrom({ CLAUDE_FLOW_PROXY: proxy }) {
  if (proxy && !(URL.canParse(proxy) && /^https?:/i.test(proxy))) {
    throw new Failure('config', 'The proxy (HTTPS_PROXY or HTTP_PROXY) is not an http:// or https:// URL.');
  }
  return proxy ? new URL(proxy) : undefined;
}

function unreachable(error, provider, url, proxy) {
  if (/^ERR_INVALID_(CHAR|HTTP_TOKEN)/.test(error.code)) {
    return new Failure('config', `A header for ${provider} holds a character that HTTP does not allow.`);
  }
  const through = proxy ? ` through the proxy at ${proxy.origin}` : '';
  const hint = /CERT|SIGNATURE/.test(error.code) ? '. To trust its issuer, set SSL_CERT_FILE.' : '';
  return new Failure('network', `Cannot reach ${provider} at ${url.origin}${through}: ${error.message || error.code}${hint}`);
}

/** The response, as soon as its headers have arrived. */
export async function post({ url, headers, body }, { provider, variables, signal }) {
  const proxy = proxyFrom(variables);
  const payload = Buffer.from(JSON.stringify(body));
  const all = { 'user-agent': 'agentic-flow', ...headers, 'content-type': 'application/json' };
  const defined = Object.fromEntries(Object.entries(all).filter(([, value]) => value));

  for (let redirects = 0; ; redirects += 1) {
    const [target, options] = connection(url, defined, proxy, variables);
    const response = await send(target, { ...options, signal }, payload).catch((error) => {
      throw unreachable(error, provider, url, proxy);
    });
    const { statusCode, headers: { location } } = response;
    if (statusCode < 300 || statusCode >= 400 || !URL.canParse(location ?? '//', url)) return response;

    response.destroy();
    const next = new URL(location, url);
    // The key follows a redirect only on the same host, and never from https to http.
    const safe = next.hostname === url.hostname && ['https:', url.protocol].includes(next.protocol);
    if (!safe || statusCode < 307 || redirects === MAX_REDIRECTS) {
      throw new Failure('config', `${url.origin} redirects to ${next.origin}${next.pathname}. Change the endpoint.`);
    }
    url = next;
  }
}
