// Two versions of Vercel's AI SDK around one scripted model. Usage: node vercel.mjs PORT
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import * as current from "ai";
import * as fourth from "ai4";

const PIECES = ["We ", "open ", "at ", "nine."];
const ARGUMENTS = '{"order":7}';
const SCHEMA = { type: "object", properties: { order: { type: "number" } } };

function script(prompt, parts) {
  const asked = JSON.stringify(prompt.at(-1).content);
  const text = PIECES.map(parts.text);
  if (asked.includes("fail")) return [...parts.begin, ...text.slice(0, 2), { type: "error", error: new Error("down") }];
  return [...parts.begin, ...text, ...(asked.includes("refund") ? [parts.call] : []), ...parts.end];
}

function model(specificationVersion, parts) {
  const doStream = async ({ prompt }) => ({ stream: ReadableStream.from(script(prompt, parts)), rawCall: {} });
  return { specificationVersion, provider: "scripted", modelId: "scripted", supportedUrls: {}, doStream };
}

const call = { type: "tool-call", toolCallId: "c1", toolName: "refund" };
const routes = {
  "/current": (messages, response) =>
    current
      .streamText({
        messages,
        onError() {},
        tools: { refund: { inputSchema: current.jsonSchema(SCHEMA) } },
        model: model("v3", {
          begin: [
            { type: "reasoning-start", id: "r" },
            { type: "reasoning-delta", id: "r", delta: "Let me think about the hours." },
            { type: "reasoning-end", id: "r" },
            { type: "text-start", id: "t" },
          ],
          text: (delta) => ({ type: "text-delta", id: "t", delta }),
          call: { ...call, input: ARGUMENTS },
          end: [
            { type: "text-end", id: "t" },
            { type: "finish", finishReason: { unified: "stop" }, usage: { inputTokens: {}, outputTokens: {} } },
          ],
        }),
      })
      .pipeUIMessageStreamToResponse(response),
  "/fourth": (messages, response) =>
    fourth
      .streamText({
        messages,
        tools: { refund: { parameters: fourth.jsonSchema(SCHEMA) } },
        model: model("v1", {
          begin: [{ type: "reasoning", textDelta: "Let me think about the hours." }],
          text: (textDelta) => ({ type: "text-delta", textDelta }),
          call: { ...call, toolCallType: "function", args: ARGUMENTS },
          end: [{ type: "finish", finishReason: "stop", usage: { promptTokens: 9, completionTokens: 4 } }],
        }),
      })
      .pipeDataStreamToResponse(response, { sendReasoning: true }),
};

createServer(async (request, response) =>
  request.method === "GET" ? response.end() : routes[request.url]((await json(request)).messages, response),
).listen(process.argv[2], "127.0.0.1");
