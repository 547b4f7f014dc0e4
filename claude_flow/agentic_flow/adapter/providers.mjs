// What differs between providers: the key, last corrections to the request, and the reply's shape.
//
// `read(event, reply)` returns the event's text, and notes on `reply` the usage and why the model
// stopped: 'end', 'length' or 'refused'. It sets `reply.closed` when nothing more can follow.

const STOPS = {
  max_tokens: 'length',
  model_context_window_exceeded: 'length',
  length: 'length',
  refusal: 'refused',
  content_filter: 'refused',
};

const anthropic = {
  key: 'ANTHROPIC_API_KEY',
  read(event, reply) {
    const usage = event.usage ?? event.message?.usage;
    if (usage?.input_tokens != null) {
      reply.usage.inputTokens =
        usage.input_tokens + (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0);
    }
    // The count in `message_start` is a placeholder.
    if (event.usage) reply.usage.outputTokens = event.usage.output_tokens;
    const stop = event.delta?.stop_reason ?? event.stop_reason;
    if (stop) reply.stop = STOPS[stop] ?? 'end';
    reply.closed = event.type === 'message_stop';
    const blocks = event.content ?? [event.content_block ?? event.delta];
    return blocks.map((block) => block?.text ?? '').join('');
  },
};

const chatCompletions = {
  correct({ body }, { model, system, messages }) {
    Object.assign(body, { model, stream_options: { include_usage: true } });
    // The proxy puts a system prompt of its own in front of the agent's.
    body.messages = system ? [{ role: 'system', content: system }, ...messages] : messages;
  },
  read({ usage, choices }, reply) {
    if (usage) {
      reply.usage = { inputTokens: usage.prompt_tokens, outputTokens: usage.completion_tokens, cost: usage.cost };
    }
    const { finish_reason: stop, delta, message, error } = choices?.[0] ?? {};
    if (error || stop === 'error') reply.error = error ?? { message: 'the model stopped with an error' };
    else if (stop) reply.stop = STOPS[stop] ?? 'end';
    return (delta ?? message)?.content ?? '';
  },
};

const gemini = {
  key: 'GOOGLE_GEMINI_API_KEY',
  correct(request, { model, system, messages }) {
    const base = (process.env.GOOGLE_GEMINI_BASE_URL || new URL(request.url).origin).replace(/(\/v1beta)?\/*$/, '');
    const name = encodeURIComponent(model.replace(/^models\//, ''));
    request.url = `${base}/v1beta/models/${name}:streamGenerateContent?alt=sse`;
    request.headers.set('x-goog-api-key', process.env.GOOGLE_GEMINI_API_KEY);
    // The proxy puts instructions for tools that do not exist in front of the prompt.
    request.body.contents = [{ role: 'user', parts: [{ text: messages[0].content }] }];
    if (system) request.body.systemInstruction = { parts: [{ text: system }] };
  },
  read({ usageMetadata: usage, candidates, promptFeedback }, reply) {
    if (usage) {
      const outputTokens = (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0);
      reply.usage = { inputTokens: usage.promptTokenCount, outputTokens };
    }
    const { finishReason, content } = candidates?.[0] ?? {};
    const stop = finishReason ?? promptFeedback?.blockReason;
    if (stop) reply.stop = { STOP: 'end', MAX_TOKENS: 'length' }[stop] ?? 'refused';
    return (content?.parts ?? []).map((part) => (part.thought ? '' : part.text ?? '')).join('');
  },
};

export const PROVIDERS = {
  anthropic,
  gemini,
  openrouter: { ...chatCompletions, key: 'OPENROUTER_API_KEY' },
  ollama: chatCompletions,
  onnx: { read: anthropic.read, local: true }, // Its proxy runs the model, and answers itself.
};
