// acpx, unmodified, with `acpd connect` as its agent.
import assert from 'node:assert/strict';
import { readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { type TestContext, test } from 'node:test';
import { ACPD, Daemon, PATIENCE, run, SCRIPT_AGENT } from '../lib/daemon.ts';
import { WRITTEN } from '../lib/model/script.ts';
import { Sandbox } from '../lib/sandbox.ts';

const ACPX = realpathSync(join(import.meta.dirname, '../node_modules/.bin/acpx'));

type Acpx = (...args: string[]) => Promise<string>;

/** Starts the daemon, and gives a way to run acpx on one session of it. */
async function converse(context: TestContext, daemon: Daemon): Promise<Acpx> {
  const { sandbox } = daemon;
  const acpx: Acpx = async (...args) => {
    const common = [ACPX, '--agent', `${ACPD} connect`, '--format', 'quiet', '--ttl', '30', '--approve-all'];
    const options = { cwd: sandbox.workspace, env: daemon.env, ...PATIENCE };
    return (await run(process.execPath, [...common, ...args], options)).stdout.trim();
  };
  await daemon.start();
  context.after(async () => {
    // This also ends the process in which acpx keeps its agent between prompts.
    await acpx('sessions', 'close').finally(() => daemon.stop().finally(() => sandbox.remove()));
  });
  await acpx('sessions', 'new');
  return acpx;
}

test('acpx talks to the scripted agent, through a permission request and a restart of the daemon', async (context) => {
  const sandbox = await Sandbox.create();
  const daemon = new Daemon(sandbox, ['--', SCRIPT_AGENT, join(sandbox.root, 'agent')]);
  const acpx = await converse(context, daemon);

  assert.equal(await acpx('prompt', 'echo hello'), 'hello');
  assert.match(await acpx('prompt', 'ask'), /"optionId":"allow"/);
  await daemon.stop();
  await daemon.start();
  assert.deepEqual(JSON.parse(await acpx('prompt', 'recall')), ['echo hello', 'ask']);
});

test('acpx talks to Qwen Code, and approves a write', async (context) => {
  const sandbox = await Sandbox.create('qwen');
  const acpx = await converse(context, new Daemon(sandbox, ['--agent', 'qwen']));

  assert.equal(await acpx('prompt', 'pong'), 'pong');
  assert.match(await acpx('prompt', 'write note.txt'), /done/);
  assert.equal(readFileSync(join(sandbox.workspace, 'note.txt'), 'utf8'), WRITTEN);
  assert.equal(await acpx('prompt', 'recall'), 'recall 2');
});
