// The three formats of a streamed reply.
//
// Each is a function of one event and the reply so far. It returns the event's text, and notes on
// `reply` the usage and why the model stopped: 'end', 'length' or 'refused'. It sets `reply.closed`
// when nothing more can follow. `inputTokens` includes the tokens that a cache served or stored.

const STOPS = {
  max_tokens: 'length',
  model_context_window_exceeded: 'length',
  length: 'length',
  refusal: 'refused',
  content_filter: 'refused',
};
const GEMINI_STOPS = { STOP: 'end', MAX_TOKENS: 'length', CONTINUATION: 'length', MALFORMED_FUNCTION_CALL: 'end' };

function anthropic(event, reply) {
  const usage = event.usage ?? event.message?.usage;
  if (usage?.input_tokens != null) {
    const cacheReadTokens = usage.cache_read_input_tokens ?? reply.usage.cacheReadTokens;
    const cacheWriteTokens = usage.cache_creation_input_tokens ?? reply.usage.cacheWriteTokens;
    const inputTokens = usage.input_tokens + (cacheReadTokens ?? 0) + (cacheWriteTokens ?? 0);
    Object.assign(reply.usage, { inputTokens, cacheReadTokens, cacheWriteTokens });
  }
  // The count in `message_start` is a placeholder.
  if (event.usage) reply.usage.outputTokens = event.usage.output_tokens;
  const stop = event.delta?.stop_reason ?? event.stop_reason;
  if (stop) reply.stop = STOPS[stop] ?? 'end';
  reply.closed = event.type === 'message_stop';
  const blocks = event.content ?? [event.content_block ?? event.delta];
  return blocks.map((block) => block?.text ?? '').join('');
}

/** With the user's own key at the model's vendor, OpenRouter's `cost` is only its fee. */
function reportedCost({ cost, is_byok: ownKey, cost_details: details }) {
  return ownKey && details?.upstream_inference_cost != null ? (cost ?? 0) + details.upstream_inference_cost : cost;
}

function openai({ usage, choices }, reply) {
  if (usage) {
    reply.usage = {
      inputTokens: usage.prompt_tokens,
      outputTokens: usage.completion_tokens,
      cacheReadTokens: usage.prompt_tokens_details?.cached_tokens,
      cacheWriteTokens: usage.prompt_tokens_details?.cache_write_tokens,
      cost: reportedCost(usage),
    };
  }
  const { finish_reason: stop, delta, message, error } = choices?.[0] ?? {};
  const { content, refusal } = delta ?? message ?? {};
  if (refusal) reply.refusal = (reply.refusal ?? '') + refusal;
  if (error || stop === 'error') reply.error ??= error ?? { message: 'the model stopped with an error' };
  else if (stop) reply.stop = STOPS[stop] ?? 'end';
  // Some servers send a list of parts, with the model's thinking among them.
  return Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : content ?? '';
}

function gemini({ usageMetadata: usage, candidates, promptFeedback }, reply) {
  if (usage) {
    reply.usage = {
      inputTokens: usage.promptTokenCount,
      outputTokens: (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0),
      cacheReadTokens: usage.cachedContentTokenCount,
    };
  }
  const { finishReason, content } = candidates?.[0] ?? {};
  const stop = finishReason ?? promptFeedback?.blockReason;
  if (stop) reply.stop = GEMINI_STOPS[stop] ?? 'refused';
  if (reply.stop === 'refused') reply.refusal ??= stop;
  return (content?.parts ?? []).map((part) => (part.thought ? '' : part.text ?? '')).join('');
}

export const DIALECTS = { anthropic, gemini, openai };
