// Claude's hooks, if $AGENTS names it.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { PATIENCE } from '../lib/daemon.ts';
import { Stage } from './stage.ts';

describe('claude with a hook', { skip: !process.env.AGENTS?.includes('claude') }, () => {
  const hook = { type: 'command', command: 'if grep -q secret; then echo "Not on Fridays" >&2; exit 2; fi' };
  const stage = new Stage('claude', undefined, (sandbox) =>
    sandbox.write('home/.claude/settings.json', { hooks: { UserPromptSubmit: [{ hooks: [hook] }] } }),
  );

  test('says why a prompt was blocked, and exits as refused', PATIENCE, async () => {
    await assert.rejects(stage.daemon.command('prompt', 'a secret'), { code: 5, stderr: /Not on Fridays/ });
    await assert.rejects(stage.daemon.command('prompt', '--continue', 'one more secret'), { code: 5 });
    assert.equal(await stage.daemon.command('prompt', '--continue', 'pong'), 'pong\n');
  });
});
