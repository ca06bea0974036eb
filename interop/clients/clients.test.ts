// The three official clients, unmodified, against the scripted agent.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { Daemon, PATIENCE, run, SCRIPT_AGENT } from '../lib/daemon.ts';
import { acpUrl, TRANSPORTS } from '../lib/peer.ts';
import { Sandbox } from '../lib/sandbox.ts';

const STEPS = ['initialize', 'new', 'prompt', 'permission', 'cancel', 'load', 'close'];

/** Each update is a message of its own, so that history cannot merge them: a short one hides races in a load. */
const update = { sessionUpdate: 'agent_message_chunk', messageId: 'm$N', content: { type: 'text', text: '$N' } };
const LONG_PROMPT = `repeat 2000 update ${JSON.stringify(update)}`;

const CLIENTS = {
  TypeScript: [process.execPath, join(import.meta.dirname, 'typescript.ts')],
  Python: ['python', '-u', join(import.meta.dirname, 'python.py')],
  Rust: [join(import.meta.dirname, 'rust/target/debug/acpd-interop-rust')],
};

const sandbox = await Sandbox.create();
const daemon = new Daemon(sandbox, ['--', SCRIPT_AGENT]);
before(() => daemon.start(), PATIENCE);
after(() => daemon.stop().finally(() => sandbox.remove()), PATIENCE);

for (const [client, [program, ...args]] of Object.entries(CLIENTS)) {
  for (const transport of TRANSPORTS) {
    test(`the ${client} client over ${transport}: ${STEPS.join(', ')}`, async () => {
      const env = {
        PATH: process.env.PATH,
        ACP_URL: acpUrl(daemon.url, transport),
        ACPD_TOKEN: daemon.token,
        LONG_PROMPT,
      };
      const { stdout, stderr } = await run(program, args, { cwd: sandbox.workspace, env, ...PATIENCE });
      assert.deepEqual(stdout.trim().split('\n'), STEPS);
      // A client logs each message that fails its schema, and carries on.
      assert.equal(stderr, '');
    });
  }
}
