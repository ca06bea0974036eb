// Schemathesis, against the OpenAPI document of a daemon in front of the scripted agent.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { it } from 'node:test';
import { Daemon, SCRIPT_AGENT } from '../lib/daemon.ts';
import { Sandbox } from '../lib/sandbox.ts';
import { Probe } from './probe.ts';
import { say } from './watch.ts';

// Nothing that is generated gets run: each prompt ends at once, the shell is off, and this agent starts no MCP server.
const AGENT = {
  modes: ['default', 'plan'],
  models: ['small', 'large'],
  on: { 'session/prompt': 'echo hello ;; end' },
  can: ['load', 'resume', 'list'],
};
/** Under Qwen Code's name, the calls that another agent is spared reach it. */
const NAMES = ['script-agent', 'qwen-code'];
const EXAMPLES = process.env.SCHEMA_EXAMPLES ?? '15';

for (const name of NAMES) {
  it(
    `Schemathesis finds no crash and no undocumented reply in front of ${name}`,
    { timeout: 900_000 },
    async (test) => {
      const sandbox = await Sandbox.create();
      sandbox.write('workspace/README.md', 'one\ntwo\n');
      const agent = JSON.stringify({ ...AGENT, initialize: { agentInfo: { name } } });
      const daemon = await new Daemon(sandbox, ['--', SCRIPT_AGENT, agent]).start();
      test.after(() => daemon.stop().then(() => sandbox.remove()));

      const probe = new Probe(daemon);
      const create = () => probe.call('', 'POST /session', { body: { sessionScope: 'thread' } });
      const [open, closed, spare] = [await create(), await create(), await create()];
      for (const { sessionId } of [open, closed])
        await probe.call('', `POST /session/${sessionId}/prompt`, { body: say('') });
      await probe.call('', `DELETE /session/${closed.sessionId}`);

      const config = join(import.meta.dirname, 'schemathesis.toml');
      const known = { OPEN: open.sessionId, CLIENT: open.clientId, CLOSED: closed.sessionId, SPARE: spare.sessionId };
      const fuzzer = spawn(
        'schemathesis',
        ['--config-file', config, 'run', `${daemon.url}/openapi.json`, '-n', EXAMPLES],
        {
          cwd: sandbox.root,
          env: { PATH: process.env.PATH, HOME: sandbox.home, TOKEN: daemon.token, ...known },
          stdio: 'inherit',
        },
      );
      assert.deepEqual(await once(fuzzer, 'exit'), [0, null]);
      assert.doesNotMatch(daemon.log, /panicked/);
      assert.equal((await probe.call('', `GET /session/${open.sessionId}/status`)).sessionId, open.sessionId);
    },
  );
}
