// Checkpoints and worktrees, with the real agents named in $AGENTS.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { AGENTS } from '../lib/agents.ts';
import { PATIENCE } from '../lib/daemon.ts';
import { strings } from '../lib/model/formats.ts';
import type { Sandbox } from '../lib/sandbox.ts';
import { Stage } from './stage.ts';

const agents = AGENTS.filter((agent) => process.env.AGENTS?.split(' ').includes(agent));
const SLOW = { timeout: 3 * PATIENCE.timeout };

function makeRepository({ workspace, env }: Sandbox): void {
  const script = `git init -q -b main; git config user.name A; git config user.email a@example.com
    echo first >a; git add -A; git commit -qm first`;
  execFileSync('sh', ['-ec', script], { cwd: workspace, env });
}

const prompt = ({ daemon }: Stage, ...args: string[]): Promise<string> =>
  daemon.command('prompt', '--on-permission', 'allow', ...args);

/** The session and the directory of each branch. */
async function worktrees({ daemon }: Stage): Promise<Record<string, { sessionId: string; path: string }>> {
  const listed: { branch: string; sessionId: string; path: string }[] = JSON.parse(
    await daemon.command('worktree', 'ls', '--json'),
  );
  return Object.fromEntries(listed.map((it) => [it.branch, it]));
}

for (const agent of agents) {
  describe(`${agent} in worktrees`, () => {
    const stage = new Stage(agent, undefined, makeRepository);

    test('has one process for ten, works in the right one, and after a restart is told of an undo', SLOW, async () => {
      const peer = await stage.connect('ws');
      for (let n = 0; n < 9; n++) {
        const _meta = { acpd: { worktree: { branch: `idle-${n}` } } };
        await peer.agent.request('session/new', { cwd: stage.cwd, mcpServers: [], _meta });
      }
      const said = await prompt(stage, '--worktree', '--branch', 'task', 'run pwd');
      const all = await worktrees(stage);
      assert.equal(Object.keys(all).length, 10);
      assert.equal(stage.daemon.processes().filter(({ command }) => /acpd keeper/.test(command)).length, 1);
      const { sessionId, path } = all.task;
      assert.ok(said.includes(path), said);
      await prompt(stage, '-s', sessionId, `write ${join(path, 'written.txt')}`);
      assert.match(await stage.daemon.command('diff', sessionId, '--stat'), /^added .* written.txt\n$/);

      await stage.daemon.command('undo', sessionId);
      assert.ok(!existsSync(join(path, 'written.txt')));
      await stage.daemon.stop();
      await stage.daemon.start();
      let heard = '';
      stage.daemon.sandbox.model.onRequest = (body) => void (heard += strings(body).join('\n'));
      assert.ok((await prompt(stage, '-s', sessionId, 'run pwd')).includes(path));
      assert.doesNotMatch(await stage.daemon.command('export', sessionId), /recap/);
      assert.match(heard, /The user undid changes .* written\.txt/);
    });
  });
}
