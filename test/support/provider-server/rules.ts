// The requests that the real APIs refuse, as far as their documentation and public reports tell.

import { sign, type Wire } from './frames.ts';

class Refusal extends Error {}

function demand(condition: unknown, message: string): asserts condition {
  if (!condition) throw new Refusal(message);
}

/** Why the API would answer 400, if it would. */
export function refusalOf(wire: Wire, body: any): string | undefined {
  try {
    demand(body.model && body.stream === true, 'model and stream are required');
    demand(body.tools?.length !== 0, 'tools: the list cannot be empty');
    demand(body.tools || !body.tool_choice, 'tool_choice is only allowed when tools are specified');
    checkStrings(body);
    ({ anthropic, responses, chat })[wire](body);
    return undefined;
  } catch (error) {
    return error instanceof Refusal ? error.message : `The request has the wrong shape: ${String(error)}`;
  }
}

const NAME = /^[\w-]{1,64}$/;
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;
const MAX_STRING = 10_485_760;
const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null && !Array.isArray(value);

function checkStrings(value: unknown): void {
  if (typeof value === 'string') {
    demand(value.isWellFormed(), 'The request body is not valid JSON: no low surrogate in string');
    demand(value.length <= MAX_STRING, 'string too long');
  } else if (typeof value === 'object' && value) Object.entries(value).flat().forEach(checkStrings);
}

function checkTool(name: string, schema: any): void {
  demand(NAME.test(name), `tools: the name "${name}" does not match the pattern`);
  demand(schema?.type === 'object', 'tools: the schema must have type "object"');
  demand(!schema.anyOf && !schema.oneOf && !schema.allOf, 'tools: no anyOf, oneOf or allOf at the top level');
  demand(!schema.not && !schema.enum && !schema.$ref, 'tools: no not, enum or $ref at the top level');
  checkSchema(schema, schema);
}

/** What any of the APIs refuses in a schema. Each gateway may pass a request on to another. */
function checkSchema(node: any, root: any): void {
  if (typeof node === 'boolean') return;
  demand(isObject(node), 'tools: a schema must be an object');
  for (const [keyword, value] of Object.entries(node))
    demand(value !== null || keyword === 'default' || keyword === 'const', `tools: "${keyword}" cannot be null`);
  demand(!('nullable' in node || '$id' in node || 'id' in node), 'tools: the schema must match draft 2020-12');
  demand(![node.exclusiveMinimum, node.exclusiveMaximum].some((bound) => typeof bound === 'boolean'), 'tools: a bound');
  demand(![node.type].flat().includes('array') || isObject(node.items), 'tools: array schema missing items');
  demand(!node.pattern?.includes('\\p{'), `tools: the pattern is not a 'regex'`);
  demand(new Set(node.required).size === (node.required?.length ?? 0), 'tools: "required" has non-unique elements');
  for (const key of Object.keys(node.properties ?? {}))
    demand(/^[\w.-]{1,64}$/.test(key), `tools: the property key "${key}" does not match the pattern`);
  if (node.$ref) {
    const steps = decodeURIComponent(node.$ref).split('/').slice(1);
    demand(
      steps.reduce((at: any, step: string) => at?.[step], root),
      `tools: ${node.$ref} points to nothing`,
    );
  }
  const members = [node.properties, node.$defs, node.prefixItems, node.anyOf, node.oneOf, node.allOf];
  for (const inner of [...members.flatMap((held) => Object.values(held ?? {})), node.items, node.additionalProperties])
    if (inner !== undefined) checkSchema(inner, root);
}

const checkPdf = (name: string, url: string): void =>
  demand(name.endsWith('.pdf') && url.startsWith('data:application/pdf;base64,JVBERi'), 'unsupported file');

function checkCall(seen: Set<string>, id: string, name: string, pattern: RegExp): void {
  demand(typeof id === 'string' && pattern.test(id), `the call id "${id}" does not match ${pattern}`);
  demand(!seen.has(id), `call ids must be unique: ${id}`);
  demand(NAME.test(name), `the called name "${name}" does not match the pattern`);
  seen.add(id);
}

function checkArguments(json: string): void {
  demand(isObject(JSON.parse(json)), 'arguments must be a JSON object');
  checkStrings(JSON.parse(json));
}

const checkDataUrl = (url: string): void =>
  demand(IMAGE_TYPE.test(/^data:(.*?);base64,./.exec(url)?.[1] ?? ''), 'unsupported image');

function anthropic(body: any): void {
  const { messages, thinking, model } = body;
  demand(body.max_tokens > 0, 'max_tokens: Field required');
  if (thinking?.type === 'enabled')
    demand(thinking.budget_tokens >= 1024 && thinking.budget_tokens < body.max_tokens, 'thinking.budget_tokens: range');
  for (const tool of body.tools ?? []) if (!tool.type) checkTool(tool.name, tool.input_schema);
  demand((JSON.stringify(body).match(/"cache_control":/g)?.length ?? 0) <= 4, 'at most 4 blocks with cache_control');
  if (/anthropic\.|@/.test(model))
    demand(!body.cache_control && !body.tools?.[0].eager_input_streaming, 'Extra inputs are not permitted');
  const forced = body.tool_choice?.type === 'any' || body.tool_choice?.type === 'tool';
  demand(!forced || thinking?.type !== 'enabled', 'Thinking may not be enabled when tool_choice forces tool use.');
  demand(
    !forced || !/(opus|sonnet)-5-[5-9]/.test(model),
    'tool_choice: forced tool use is not supported by this model',
  );
  demand(messages[0]?.role === 'user', 'messages: the first message must use the "user" role');

  const checkContent = (block: any): void => {
    if (block.type === 'text') demand(block.text.trim(), 'text content blocks must contain non-whitespace text');
    else if (block.type === 'document')
      demand(
        block.source.media_type === { base64: 'application/pdf', text: 'text/plain' }[block.source.type as string],
        'unsupported document',
      );
    else demand(block.type === 'image' && IMAGE_TYPE.test(block.source.media_type), 'unsupported content block');
  };
  body.system?.forEach(checkContent);

  const seen = new Set<string>();
  const serverCalls = new Set<string>();
  let open: string[] = [];
  let loopOpener: any;
  for (const [at, { role, content }] of messages.entries()) {
    demand(content.length, `messages.${at}: all messages must have non-empty content`);
    const answered = content.slice(0, open.length).map((block: any) => block.tool_use_id);
    demand(
      open.every((id) => role === 'user' && answered.includes(id)),
      `messages.${at}: tool_use ids were found without tool_result blocks immediately after`,
    );
    const results = content.slice(0, open.length);
    for (const result of results) {
      result.content.forEach(checkContent);
      const onlyText = result.content.every((block: any) => block.type === 'text');
      demand(!result.is_error || onlyText, 'all content must be type `text` if `is_error` is true');
    }
    const rest = content.slice(open.length);
    open = [];
    if (role === 'user') {
      demand(!rest.some((block: any) => block.type === 'tool_result'), `messages.${at}: unexpected tool_use_id`);
      rest.forEach(checkContent);
      demand(!rest.length || !serverCalls.size, `messages.${at}: a server tool use was found without its result`);
      if (!results.length && !messages[at - 1]?.content[0]?.tool_use_id) loopOpener = undefined;
      continue;
    }
    demand(!content.at(-1).type.endsWith('thinking'), 'The final block in an assistant message cannot be `thinking`');
    for (const block of content) {
      if (block.type === 'text') checkContent(block);
      else if (block.type === 'thinking')
        demand(block.signature === sign(model, block.thinking), 'Invalid `signature` in `thinking` block');
      else if (block.type === 'redacted_thinking')
        demand(block.data === sign(model, 'redacted'), 'Invalid `data` in `redacted_thinking` block');
      else if (block.type === 'tool_use') {
        checkCall(seen, block.id, block.name, /^[\w-]{1,64}$/);
        demand(isObject(block.input), 'tool_use.input: Input should be a valid dictionary');
        open.push(block.id);
      } else if (block.type === 'server_tool_use') serverCalls.add(block.id);
      else demand(serverCalls.delete(block.tool_use_id), `messages.${at}: unexpected block ${block.type}`);
    }
    loopOpener = open.length ? (loopOpener ?? content[0]) : undefined;
  }
  demand(!open.length, 'tool_use ids were found without tool_result blocks immediately after');
  if (thinking?.type === 'enabled' && loopOpener)
    demand(loopOpener.type.endsWith('thinking'), 'Expected `thinking` or `redacted_thinking` to open the tool loop');
}

function responses(body: any): void {
  const { input, model } = body;
  demand(input.length, 'input: the list cannot be empty');
  demand((body.max_output_tokens ?? 16) >= 16, 'max_output_tokens: expected a value >= 16');
  for (const tool of body.tools ?? []) {
    if (tool.type !== 'function') continue;
    checkTool(tool.name, tool.parameters);
    demand(!(tool.strict ?? true) || tool.parameters.additionalProperties === false, 'the schema is not strict');
  }
  const checkPart = (part: any): void => {
    if (part.type === 'input_image') checkDataUrl(part.image_url);
    else if (part.type === 'input_file') checkPdf(part.filename, part.file_data);
    else demand(part.type === 'input_text' && part.text.trim(), 'input: a part is blank or of the wrong type');
  };
  const seen = new Set<string>();
  const open = new Set<string>();
  const reasonedReplies = new Set<string>();
  for (const [at, item] of input.entries()) {
    const replyOf = item.id?.split('_')[1];
    if (item.type === 'reasoning') {
      if (!body.store) demand(item.encrypted_content, `Item with id '${item.id}' not found.`);
      if (item.encrypted_content)
        demand(item.encrypted_content === sign(model, item.id), 'The encrypted content could not be verified.');
      demand(Array.isArray(item.summary), 'reasoning.summary is required');
      demand(
        input[at + 1]?.id?.split('_')[1] === replyOf,
        `Item '${item.id}' of type 'reasoning' was provided without its required following item.`,
      );
      reasonedReplies.add(replyOf);
    } else if (item.id?.endsWith('_r'))
      demand(reasonedReplies.has(replyOf), `Item '${item.id}' was provided without its required 'reasoning' item.`);

    if (item.type === 'function_call') {
      checkCall(seen, item.call_id, item.name, /^.{1,64}$/);
      checkArguments(item.arguments);
      demand(item.id?.startsWith('fc') ?? true, `Expected an ID that begins with 'fc'.`);
      open.add(item.call_id);
    } else if (item.type === 'function_call_output') {
      demand(open.delete(item.call_id), `No tool call found for function call output with call_id ${item.call_id}.`);
      if (typeof item.output !== 'string') item.output.forEach(checkPart);
    } else if (item.role === 'user') {
      demand(!open.size, `No tool output found for function call ${[...open].join()}.`);
      demand(item.content.length, 'input: a message has no content');
      item.content.forEach(checkPart);
    } else if (item.role === 'assistant') demand(item.content.length, 'input: a message has no content');
  }
  demand(!open.size, `No tool output found for function call ${[...open].join()}.`);
}

/** A model id that begins with `mistral`, `deepseek`, `kimi`, `gemini-3` or `gpt-5` adds that server's own rules. */
function chat(body: any): void {
  const { messages, model } = body;
  const mistral = model.startsWith('mistral');
  demand(messages.length, 'messages: the list cannot be empty');
  demand(!(model.startsWith('gpt-5') && 'max_tokens' in body), `Unsupported parameter: 'max_tokens'.`);
  for (const tool of body.tools ?? []) checkTool(tool.function.name, tool.function.parameters);
  const seen = new Set<string>();
  const open = new Set<string>();
  for (const [at, message] of messages.entries()) {
    const { role, content, tool_calls: calls } = message;
    if (role === 'tool') {
      demand(open.delete(message.tool_call_id), `messages.${at}: a tool message must answer a preceding call`);
      demand(
        typeof content === 'string' ? content : content.every((part: any) => part.type === 'text'),
        `messages.${at}: a tool message must be text`,
      );
      continue;
    }
    demand(!open.size, `messages.${at}: tool_calls must be followed by a tool message for each call`);
    demand(!(mistral && role === 'user' && messages[at - 1]?.role === 'tool'), `Unexpected role 'user' after 'tool'`);
    demand(content?.length || calls?.length, `messages.${at}: a message needs content or tool_calls`);
    demand(calls?.length !== 0, `messages.${at}.tool_calls: the list cannot be empty`);
    if (Array.isArray(content)) for (const part of content) if (part.image_url) checkDataUrl(part.image_url.url);
    if (Array.isArray(content)) for (const { file } of content) if (file) checkPdf(file.filename, file.file_data);
    if (calls && model.startsWith('gemini-3'))
      demand(calls[0].extra_content?.google.thought_signature, 'Function call is missing a thought_signature.');
    if (calls && /^(deepseek|kimi)/.test(model))
      demand(message.reasoning_content, 'reasoning_content must be passed back');
    for (const call of calls ?? []) {
      checkCall(seen, call.id, call.function.name, mistral ? /^[a-zA-Z0-9]{9}$/ : /^.{1,40}$/);
      checkArguments(call.function.arguments);
      open.add(call.id);
    }
  }
  demand(!open.size, 'tool_calls must be followed by a tool message for each call');
  demand(!mistral || messages.at(-1).role !== 'assistant', 'Expected the last role to be user or tool');
}
