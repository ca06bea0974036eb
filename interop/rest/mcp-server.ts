// An MCP server on stdio with one tool, for the routes that list and manage such servers.
import { createInterface } from 'node:readline';

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const results: Record<string, object> = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: 'demo', version: '1' },
    },
    'tools/list': { tools: [{ name: 'echo', description: 'Says it back', inputSchema: { type: 'object' } }] },
    ping: {},
  };
  const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: 'Unknown method' } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
}
