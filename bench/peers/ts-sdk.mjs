// The official TypeScript SDK's server in front of a stdio agent (one child per connection).
// usage: node ts-sdk.mjs PORT AGENT [ARGS...], with a node_modules beside this file.
import { spawn } from 'node:child_process';
import { createServer } from 'node:http';
import { Readable, Writable } from 'node:stream';
import { ndJsonStream } from '@agentclientprotocol/sdk';
import { createNodeHttpHandler, createNodeWebSocketUpgradeHandler } from '@agentclientprotocol/sdk/experimental/node';
import { AcpServer } from '@agentclientprotocol/sdk/experimental/server';
import { WebSocketServer } from 'ws';

const [port, program, ...args] = process.argv.slice(2);
const agent = {
  connect(stream) {
    const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
    const stdio = ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
    const stop = () => void child.kill();
    stream.readable.pipeTo(stdio.writable).then(stop, stop);
    return { closed: stdio.readable.pipeTo(stream.writable, { preventClose: true }).then(stop, stop) };
  },
};
const acp = new AcpServer({ agent });
createServer({ noDelay: true }, createNodeHttpHandler(acp))
  .on('upgrade', createNodeWebSocketUpgradeHandler(acp, new WebSocketServer({ noServer: true })))
  .listen(Number(port), '127.0.0.1');
