// One JSON object per line on stdout: `ready`, any number of `text`, then `done` or `error`.
import { writeSync } from 'node:fs';

/** An error with one of the kinds that Python knows. */
export class Failure extends Error {
  constructor(kind, message, details = {}) {
    super(message);
    this.kind = kind;
    this.details = details;
  }
}

export const answerTooLarge = () => new Failure('too_large', 'The answer is over the limit of 64 MB.');

export let concluded = false;

/** Write synchronously, so that nothing is lost when the process exits straight after. */
export function emit(event) {
  const line = Buffer.from(`${JSON.stringify(event)}\n`);
  for (let written = 0; written < line.length; ) {
    try {
      written += writeSync(1, line, written);
    } catch (error) {
      if (error.code !== 'EAGAIN') throw error;
    }
  }
}

function conclude(event, exitCode) {
  concluded = true;
  emit(event);
  process.exit(exitCode);
}

/** Ends the process with a success. */
export function finish(details) {
  conclude({ event: 'done', ...details }, 0);
}

/** Ends the process with a failure. */
export function fail(error) {
  const kind = error instanceof Failure ? error.kind : kindOf(error);
  conclude({ event: 'error', kind, message: error.message.toWellFormed?.() ?? error.message, ...error.details }, 1);
}

function kindOf({ code = '', message }) {
  if (/MODULE_NOT_FOUND|DLOPEN/.test(code) || /bindings file/.test(message)) return 'not_installed';
  if (/^SQLITE_(BUSY|LOCKED)/.test(code)) return 'busy';
  return /^SQLITE_/.test(code) ? 'store' : 'crashed';
}
