// Marking what Claude's prompt cache is to keep. The other providers cache a repeated start unasked.

const MARK = { cache_control: { type: 'ephemeral' } };

/** The content, with the cache reaching to its end. */
export function cached(content) {
  const blocks = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
  return blocks.with(-1, { ...blocks.at(-1), ...MARK });
}

/** A tool loop's next turn repeats all this one. A batch's next item repeats only `sharedStart`. */
export function cachedMessages(messages, { tools, sharedStart }) {
  const last = messages.at(-1);
  if (tools) return messages.with(-1, { ...last, content: cached(last.content) });
  if (!sharedStart || messages.length > 1) return messages;
  const letters = [...last.content];
  const rest = { type: 'text', text: letters.slice(sharedStart).join('') };
  return [{ ...last, content: [...cached(letters.slice(0, sharedStart).join('')), rest] }];
}
