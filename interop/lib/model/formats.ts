// The four model APIs that the five agents speak.
import { type Conversation, newId, type Tokens, type ToolCall } from './script.ts';

interface Part {
  type?: string;
  text?: string;
  content?: Content;
  functionResponse?: { response: unknown };
}
type Content = string | Part[] | undefined;

interface Tool {
  name?: string;
  type: string;
  function: { name: string };
  functionDeclarations?: { name: string }[];
}

interface Message {
  role?: string;
  type?: string;
  content?: Content;
  output?: Content;
  parts: Part[];
  tools?: Tool[];
}

/** The fields of a request that any format reads; each format has only its own. */
export interface Body {
  model?: string;
  stream?: boolean;
  tools?: Tool[];
  text?: { format?: unknown };
  output_config?: { format?: unknown };
  messages: Message[];
  input: Message[];
  contents: Message[];
}

export interface Format {
  path: RegExp;
  parse(body: Body): Conversation;
  whole(text: string, call?: ToolCall, model?: string): object;
  stream(
    chunks: AsyncIterable<string>,
    call?: ToolCall,
    model?: string,
    tokens?: Tokens,
  ): AsyncIterable<Record<string, unknown> | string>;
}

const parts = (content: Content): Part[] => (typeof content === 'string' ? [{ text: content }] : (content ?? []));
const textOf = (content: Content): string =>
  parts(content)
    .map((part) => part.text ?? '')
    .join('');
const said = (message: Message) =>
  (message.role === 'user' ? parts(message.content) : []).map((p) => ({ user: p.text }));
const names = (tools: Tool[] = []): string[] => tools.map((tool) => tool.name ?? tool.type);

export const strings = (value: unknown): string[] =>
  typeof value === 'string' ? [value] : Object.values(value ?? {}).flatMap(strings);

const USUAL: Tokens = [10, 5];
const chatUsage = ([input, output] = USUAL) => ({
  prompt_tokens: input,
  completion_tokens: output,
  total_tokens: input + output,
});
const chatCalls = ({ id, name, args }: ToolCall) => [
  { index: 0, id, type: 'function', function: { name, arguments: JSON.stringify(args) } },
];

const chat: Format = {
  path: /\/chat\/completions$/,
  parse: (body) => ({
    tools: (body.tools ?? []).map((tool) => tool.function.name),
    history: body.messages.flatMap<object>((m) => (m.role === 'tool' ? [{ result: textOf(m.content) }] : said(m))),
  }),
  whole(text, call, model) {
    const message = { role: 'assistant', content: text, tool_calls: call && chatCalls(call) };
    const choices = [{ index: 0, message, finish_reason: call ? 'tool_calls' : 'stop' }];
    return { id: newId('chatcmpl-'), object: 'chat.completion', created: 0, model, choices, usage: chatUsage() };
  },
  async *stream(chunks, call, model, tokens) {
    const head = { id: newId('chatcmpl-'), object: 'chat.completion.chunk', created: 0, model };
    const event = (delta: object, end?: string) => ({
      ...head,
      choices: [{ index: 0, delta, finish_reason: end ?? null }],
    });
    for await (const content of chunks) yield event({ role: 'assistant', content });
    if (call) yield event({ role: 'assistant', tool_calls: chatCalls(call) });
    yield { ...event({}, call ? 'tool_calls' : 'stop'), usage: chatUsage(tokens) };
    yield '[DONE]';
  },
};

function response(text: string, call?: ToolCall, model?: string) {
  const item = call
    ? {
        type: 'function_call',
        id: newId('fc_'),
        call_id: call.id,
        name: call.name.split('/').at(-1),
        namespace: call.name.split('/').at(-2),
        arguments: JSON.stringify(call.args),
      }
    : { type: 'message', id: newId('msg_'), role: 'assistant', content: [{ type: 'output_text', text }] };
  const usage = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };
  return { id: newId('resp_'), object: 'response', status: 'completed', model, output: [item], usage };
}

const responses: Format = {
  path: /\/responses$/,
  parse: (body) => ({
    chore: wantsTitle(body.text?.format) ? 'title' : undefined,
    // Codex may list tools inside an input item, and does so even when it only wants a title.
    tools: body.text?.format ? [] : [body, ...body.input].flatMap((item) => names(item.tools)),
    history: body.input.flatMap<object>((m) =>
      m.type === 'function_call_output' ? [{ result: textOf(m.output) }] : said(m),
    ),
  }),
  whole: response,
  async *stream(chunks, call, model) {
    const whole = response('', call, model);
    const [item] = whole.output;
    yield { type: 'response.created', response: { id: whole.id } };
    yield { type: 'response.output_item.added', output_index: 0, item };
    for await (const delta of chunks) {
      if (item.content) item.content[0].text += delta;
      yield { type: 'response.output_text.delta', item_id: item.id, output_index: 0, content_index: 0, delta };
    }
    yield { type: 'response.output_item.done', output_index: 0, item };
    yield { type: 'response.completed', response: whole };
  },
};

const anthropicMessage = (text: string, call?: ToolCall, model?: string, [input, output] = USUAL) => ({
  id: newId('msg_'),
  type: 'message',
  role: 'assistant',
  model,
  content: [call ? { type: 'tool_use', id: call.id, name: call.name, input: call.args } : { type: 'text', text }],
  stop_reason: call ? 'tool_use' : 'end_turn',
  usage: { input_tokens: input, output_tokens: output },
});

const wantsTitle = (format: unknown): boolean => strings(format).includes('title');

function anthropicChore({ output_config, messages }: Body): Conversation['chore'] {
  if (wantsTitle(output_config?.format)) return 'title';
  const last = messages.findLast(({ role }) => role === 'user');
  if (textOf(last?.content).includes('[SUGGESTION MODE')) return 'suggestion';
}

const anthropic: Format = {
  path: /\/messages$/,
  parse: (body) => ({
    chore: anthropicChore(body),
    tools: names(body.tools),
    history: body.messages
      .filter((message) => message.role === 'user')
      .flatMap((message) => parts(message.content))
      .map((part) => (part.type === 'tool_result' ? { result: textOf(part.content) } : { user: part.text })),
  }),
  whole: anthropicMessage,
  async *stream(chunks, call, model, tokens) {
    const {
      content: [block],
      stop_reason,
      ...message
    } = anthropicMessage('', call, model, tokens);
    const index = 0;
    yield { type: 'message_start', message: { ...message, content: [], stop_reason: null } };
    yield { type: 'content_block_start', index, content_block: call ? { ...block, input: {} } : block };
    for await (const text of chunks) yield { type: 'content_block_delta', index, delta: { type: 'text_delta', text } };
    if (call) {
      const delta = { type: 'input_json_delta', partial_json: JSON.stringify(call.args) };
      yield { type: 'content_block_delta', index, delta };
    }
    yield { type: 'content_block_stop', index };
    yield { type: 'message_delta', delta: { stop_reason }, usage: message.usage };
    yield { type: 'message_stop' };
  },
};

const candidate = (part: object) => ({ index: 0, content: { role: 'model', parts: [part] } });
const geminiReply = (text: string, call?: ToolCall) => ({
  candidates: [
    { ...candidate(call ? { functionCall: { name: call.name, args: call.args } } : { text }), finishReason: 'STOP' },
  ],
  usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 },
});

const gemini: Format = {
  path: /:(?:streamG|g)enerateContent$/,
  parse: (body) => ({
    tools: (body.tools ?? []).flatMap((tool) => tool.functionDeclarations ?? []).map((declared) => declared.name),
    history: body.contents
      .filter((message) => message.role === 'user')
      .flatMap((message) => message.parts)
      .map(({ functionResponse, text }) =>
        functionResponse ? { result: strings(functionResponse.response).join('') } : { user: text },
      ),
  }),
  whole: geminiReply,
  async *stream(chunks, call) {
    for await (const text of chunks) yield { candidates: [candidate({ text })] };
    yield geminiReply('', call);
  },
};

export const FORMATS = [chat, responses, anthropic, gemini];
