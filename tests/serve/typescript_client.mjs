// Uses a gate through each HTTP transport of the official TypeScript SDK, and prints what it saw.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [url, token] = process.argv.slice(1);
const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
const form = { message: "Sure?", requestedSchema: { type: "object", properties: {} } };

for (const transport of [
  new StreamableHTTPClientTransport(new URL(url), options),
  new SSEClientTransport(new URL("/sse", url), options),
]) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: {} }));
  await client.connect(transport);
  const call = (name, args) => client.callTool({ name, arguments: args });
  const seen = {
    listed: (await client.listTools()).tools.some((tool) => tool.name === "echo"),
    refused: (await call("put", {})).isError,
    echo: (await call("echo", { a: 1 })).content[0].text,
    answer: JSON.parse((await call("ask", { params: form })).content[0].text)[0].action,
  };
  console.log(JSON.stringify(seen));
  await client.close();
}
