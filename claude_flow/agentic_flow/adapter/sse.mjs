// Server-sent events, whole, however the network cuts them.
import { answerTooLarge } from './protocol.mjs';

const MAX_EVENT_CHARACTERS = 200_000_000; // A whole answer, with room for JSON's escapes.

/** Returns `split(bytes)`, which gives the data of each event completed. `split()` ends the stream. */
export function eventSplitter() {
  const decoder = new TextDecoder();
  let line = '';
  let data = [];
  let size = 0;
  let afterCarriageReturn = false;

  return (bytes) => {
    let text = bytes ? decoder.decode(bytes, { stream: true }) : `${decoder.decode()}\n\n\n`;
    if (!text) return [];
    const skip = afterCarriageReturn && text.startsWith('\n');
    afterCarriageReturn = text.endsWith('\r');
    if (skip) text = text.slice(1);

    const events = [];
    const pieces = text.split(/\r\n|\n|\r/);
    const unfinished = pieces.pop();
    for (const piece of pieces) {
      line += piece;
      if (line.startsWith('data:')) {
        data.push(line.slice(line[5] === ' ' ? 6 : 5));
        size += line.length;
      } else if (!line && data.length) {
        events.push(data.join('\n'));
        data = [];
        size = 0;
      }
      line = '';
    }
    line += unfinished;
    if (size + line.length > MAX_EVENT_CHARACTERS) throw answerTooLarge();
    return events;
  };
}
