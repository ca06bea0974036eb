// What happens to a session of the real agents named in $AGENTS while it sleeps.
import assert from 'node:assert/strict';
import { renameSync, rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import type { AgentName } from '../lib/agents.ts';
import { PATIENCE } from '../lib/daemon.ts';
import { Stage } from './stage.ts';

async function restart(stage: Stage, meanwhile?: () => void): Promise<void> {
  await stage.daemon.stop();
  meanwhile?.();
  await stage.daemon.start();
}

for (const agent of (process.env.AGENTS?.match(/\w+/g) ?? []) as AgentName[]) {
  describe(agent, () => {
    const stage = new Stage(agent, ['--agent', agent, '--no-preheat']);

    test('says that a session went on outside acpd', PATIENCE, async () => {
      const [peer, session] = await stage.open();
      await peer.say(session, 'stream 2');
      // A daemon with another data directory is as much a stranger as the agent's own terminal.
      const [data, aside] = [stage.daemon.env.ACPD_DATA_DIR, `${stage.daemon.env.ACPD_DATA_DIR}.aside`];
      await restart(stage, () => renameSync(data, aside));
      await (await stage.join(session)).say(session, 'stream 3');
      await restart(stage, () => {
        rmSync(data, { recursive: true });
        renameSync(aside, data);
      });
      assert.match(await (await stage.join(session)).say(session, 'pong'), /went on outside acpd.*pong$/s);
    });

    if (agent === 'qwen') {
      test('wakes with what followed /clear, and nothing before it', PATIENCE, async () => {
        const [peer, session] = await stage.open();
        for (const prompt of ['pong', '/clear', 'stream 2', 'stream 3']) await peer.say(session, prompt);
        const before = await peer.say(session, 'recall');
        await restart(stage);
        assert.deepEqual([before, await (await stage.join(session)).say(session, 'recall')], ['recall 2', 'recall 3']);
      });
    }
  });
}
