// What each provider's reasons for stopping mean. Only `finished` and `calling` can lead to a success.
import { readFileSync } from 'node:fs';

const STOPS = JSON.parse(readFileSync(new URL('stops.json', import.meta.url), 'utf8'));

/** The reason with its meaning, which is `unknown` for one that is not listed. */
export function stop(dialect, reason) {
  const meaning = Object.keys(STOPS[dialect]).find((each) => STOPS[dialect][each].includes(reason));
  return { reason, meaning: meaning ?? 'unknown' };
}

/** The reason with its meaning, if any provider gives it for an answer that is not whole. */
export function badStop(reason) {
  const readings = Object.keys(STOPS).map((dialect) => stop(dialect, reason));
  return readings.find(({ meaning }) => !['finished', 'calling', 'unknown'].includes(meaning));
}
