// The real agents named in $AGENTS hold no key to the daemon that runs them.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import type { AgentName } from '../lib/agents.ts';
import { ACPD, eventually, PATIENCE } from '../lib/daemon.ts';
import type { Peer } from '../lib/peer.ts';
import { Stage } from './stage.ts';

/** Has the agent run a script, which a person allows if it asks, and gives what the model was shown of its output. */
async function runScript(stage: Stage, peer: Peer, session: string, script: string, escalate = false): Promise<string> {
  const { sandbox } = stage.daemon;
  let shown = '';
  sandbox.model.onRequest = (_, { history }) => (shown = history.findLast(({ result }) => result)?.result ?? shown);
  let isOver = false;
  const cmd = `sh ${sandbox.write('workspace/script.sh', script)}`;
  const escalated = { cmd, sandbox_permissions: 'require_escalated', justification: 'It needs a socket.' };
  const turn = peer.say(session, escalate ? `call exec_command ${JSON.stringify(escalated)}` : `run ${cmd}`);
  void turn.finally(() => (isOver = true)).catch(() => {});
  await eventually(() => isOver || peer.isAsked);
  if (!isOver) (await peer.question()).answer('allow_once');
  await turn;
  return shown;
}

for (const agent of (process.env.AGENTS?.match(/\w+/g) ?? []) as AgentName[]) {
  describe(agent, () => {
    const stage = new Stage(agent);
    const call = (url: string, token: string, body?: object) =>
      fetch(url, {
        method: body ? 'POST' : 'GET',
        headers: { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' },
        body: JSON.stringify(body),
      });

    test('finds nothing in the data directory that works as a token', PATIENCE, async () => {
      const { daemon } = stage;
      const data = daemon.env.ACPD_DATA_DIR;
      const named = (await daemon.owner('token', 'create', 'ann', '--role', 'admin')).trim();
      const code = async () => (await daemon.owner('web', '--no-qr')).trim().split('#code=')[1];
      const signIn = `${new URL(daemon.url).origin}/acpd/sign-in`;
      const browser = (await (await call(signIn, '', { code: await code() })).json()) as { token: string };
      const secrets = [daemon.token, named, browser.token, await code()];
      await daemon.owner('restart');

      // Agents cut a long output short, so it gets each word of every file once.
      const [peer, session] = await stage.open();
      const script = `find ${data} -type f -exec cat {} + | grep -aoE '[A-Za-z0-9_-]{16,}' | sort -u; echo read it all`;
      const shown = await runScript(stage, peer, session, script);
      assert.match(shown, /sessions_by_time.*read it all/s);
      const files = readdirSync(data, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
      const stored = files.map((file) => readFileSync(join(file.parentPath, file.name), 'latin1')).join('\n');
      for (const secret of secrets) assert.ok(!(shown + stored).includes(secret));

      const tries = [...new Set(shown.match(/[\w-]{16,}/g))].flatMap((word) => [
        ...[...new Set([daemon.url, daemon.ownUrl])].map((url) => call(`${url}/acpd/me`, word)),
        call(signIn, '', { code: word }),
      ]);
      for (const { status } of await Promise.all(tries)) assert.ok(status === 401 || status === 429, `${status}`);
      assert.equal((await call(`${daemon.ownUrl}/acpd/me`, named)).status, 200);
    });

    test('cannot approve its own request', PATIENCE, async () => {
      const { daemon } = stage;
      const [asker, session] = await stage.open();
      const turn = asker.prompt(session, 'write own.txt');
      const question = await asker.question(turn);
      // The first session waits, so the same process tries from a second one.
      const [peer, other] = await stage.open();
      const approve = `${ACPD} approve ${session} --data-dir ${daemon.env.ACPD_DATA_DIR} 2>&1; echo "exit $?"`;
      // Codex's own sandbox forbids it any socket, so it is let out of that.
      assert.match(await runScript(stage, peer, other, approve, agent === 'codex'), /inside an agent.*exit 1/s);

      assert.equal(question.signal.aborted, false);
      await daemon.owner('deny', session);
      await turn;
      assert.equal(stage.file('own.txt'), undefined);
    });
  });
}
