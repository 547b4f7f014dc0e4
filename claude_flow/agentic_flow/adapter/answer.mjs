// Reading the provider's reply: the text as it arrives, then a verdict on whether it is whole.
import { Failure, answerTooLarge, emit } from './protocol.mjs';
import { eventSplitter } from './sse.mjs';

const MAX_ANSWER_BYTES = 64 * 2 ** 20;
const KINDS = {
  401: 'auth', 402: 'billing', 403: 'auth', 408: 'server', 413: 'too_large', 429: 'rate_limit',
  503: 'overloaded', 529: 'overloaded',
};
const STATUS_OF_TYPE = {
  invalid_request_error: 400, authentication_error: 401, billing_error: 402, permission_error: 403,
  not_found_error: 404, request_too_large: 413, rate_limit_error: 429, overloaded_error: 529,
};

function providerFailure(status, error, details) {
  const message = String(error?.message ?? error).slice(0, 2000);
  let kind = KINDS[status] ?? (status >= 500 ? 'server' : 'bad_request');
  if (kind === 'bad_request') { // Providers report these three as a plain 400.
    if (/API key/i.test(message)) kind = 'auth';
    else if (/credit balance/i.test(message)) kind = 'billing';
    else if (/too long|context (length|window)|token count/i.test(message)) kind = 'too_large';
  }
  return new Failure(kind, `The provider answered ${status}: ${message}`, details);
}

async function httpFailure(response) {
  let error = '';
  try {
    for await (const bytes of response.body) {
      error += Buffer.from(bytes);
      if (error.length > 65_536) break;
    }
    error = JSON.parse(error).error ?? error;
  } catch {
    // Not JSON: report the text.
  }
  const wait = response.headers.get('retry-after');
  const seconds = wait === null ? NaN : Number(wait) || (Date.parse(wait) - Date.now()) / 1000;
  const retryAfter = seconds > 0 ? seconds : undefined;
  return providerFailure(response.status, error || response.statusText, { retryAfter });
}

/** Batches of event data. A server that ignores `stream` sends one JSON document instead. */
async function* batches(response) {
  if (response.headers.get('content-type')?.includes('application/json')) {
    yield [await response.text()];
    return;
  }
  const split = eventSplitter();
  for await (const bytes of response.body ?? []) yield split(bytes);
  yield split();
}

/** Returns `send(text)`, which emits well-formed text. The first word clears `reply.blank`. */
function textSender(reply) {
  let size = 0;
  let held = '';
  return (more) => {
    // Half of a surrogate pair waits for its other half.
    const text = held + more;
    held = /[\ud800-\udbff]/.test(text.at(-1)) ? text.at(-1) : '';
    const whole = (held ? text.slice(0, -1) : text).toWellFormed();
    size += Buffer.byteLength(whole);
    if (size > MAX_ANSWER_BYTES) throw answerTooLarge();
    reply.blank &&= !whole.trim();
    if (whole) emit({ event: 'text', text: whole });
  };
}

function readEvent(data, provider, reply) {
  if (data === '[DONE]') {
    reply.closed = true;
    return '';
  }
  const event = data.trim() ? JSON.parse(data) : {};
  reply.error = event.error;
  return provider.read(event, reply);
}

function verdict({ usage, stop, error, closed, blank, cause = 'the connection closed' }) {
  if (error) throw providerFailure(Number(error.code) || STATUS_OF_TYPE[error.type] || 500, error, { usage });
  if (!stop && !closed) throw new Failure('incomplete', `The answer was cut off: ${cause}.`, { usage });
  if (stop === 'refused') throw new Failure('refused', 'The provider declined to finish the answer.', { usage });
  if (blank) {
    const why = stop === 'length' ? ' before it reached the token limit' : '';
    throw new Failure('empty', `The model returned no text${why}.`, { usage });
  }
  return { usage, truncated: stop === 'length' };
}

/** Emits the text of `response`, and returns the details for `done`. Throws a Failure otherwise. */
export async function readAnswer(response, provider) {
  if (!response.ok) throw await httpFailure(response);
  const reply = { usage: {}, blank: true };
  const send = textSender(reply);
  try {
    for await (const batch of batches(response)) {
      let text = '';
      try {
        for (const data of batch) if (!reply.closed && !reply.error) text += readEvent(data, provider, reply);
      } finally {
        send(text);
      }
      if (reply.closed || reply.error) break;
    }
  } catch (error) {
    if (error instanceof Failure) throw error;
    reply.cause = error instanceof SyntaxError ? 'an event was not valid JSON' : error.message;
  }
  return verdict(reply);
}
