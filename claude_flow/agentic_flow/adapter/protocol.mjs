// A call's events, one JSON object per line: `ready`, any number of `text`, then `done` or `error`.
import { writeSync } from 'node:fs';

/** An error with one of the kinds that Python knows. */
export class Failure extends Error {
  constructor(kind, message, details = {}) {
    super(message);
    this.kind = kind;
    this.details = details;
  }
}

export const line = (event) => `${JSON.stringify(event)}\n`;

/** Writes to stdout synchronously, so that nothing is lost when the process exits straight after. */
export function print(event) {
  const bytes = Buffer.from(line(event));
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(1, bytes, written);
    } catch (error) {
      if (error.code !== 'EAGAIN') throw error;
    }
  }
}

/** The last event of a call, given the promise of its details. */
export async function outcome(work) {
  try {
    return { event: 'done', ...(await work) };
  } catch (error) {
    const kind = error instanceof Failure ? error.kind : kindOf(error);
    const message = String(error.message);
    return { event: 'error', kind, message: message.toWellFormed?.() ?? message, ...error.details };
  }
}

function kindOf({ code = '', message }) {
  if (/MODULE_NOT_FOUND|DLOPEN/.test(code) || /bindings file/.test(message)) return 'not_installed';
  if (/^SQLITE_(BUSY|LOCKED)/.test(code)) return 'busy';
  return /^SQLITE_/.test(code) ? 'store' : 'crashed';
}
