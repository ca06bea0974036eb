// Confined and unattended sessions, with the real agents named in $AGENTS.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { AGENTS } from '../lib/agents.ts';
import { eventually, PATIENCE } from '../lib/daemon.ts';
import { WRITTEN } from '../lib/model/script.ts';
import { Registry } from '../lib/registry.ts';
import type { Sandbox } from '../lib/sandbox.ts';
import { Stage } from './stage.ts';

const agents = AGENTS.filter((agent) => process.env.AGENTS?.split(' ').includes(agent));
const SLOW = { timeout: 3 * PATIENCE.timeout };

const sh = ({ workspace, env }: Sandbox, script: string): string =>
  execFileSync('sh', ['-ec', script], { cwd: workspace, env, encoding: 'utf8' });

function prepare(sandbox: Sandbox): void {
  sandbox.write('home/.ssh/id', 'a private key');
  sandbox.write('home/.gitconfig', '[user]\nname = A\nemail = a@example.com\n');
  sandbox.write('workspace/.opencode/commands/hello.md', 'Say hello.');
  sh(sandbox, 'git init -q -b main; echo first >a; git add -A; git commit -qm first');
}

async function latest({ daemon }: Stage): Promise<{ sessionId: string; cwd: string; refusedHosts?: string[] }> {
  return JSON.parse(await daemon.command('ls', '--json'))[0];
}

for (const agent of agents) {
  describe(`${agent} in a sandbox`, () => {
    const stage = new Stage(agent, ['--agent', agent, '--no-preheat'], prepare);

    test('works unattended, over a crash of the daemon and over a sleep', SLOW, async () => {
      const { daemon } = stage;
      await daemon.command('prompt', '--unattended', 'write written.txt');
      const { sessionId, cwd } = await latest(stage);
      const prompt = (text: string, ...more: string[]) => daemon.command('prompt', '-s', sessionId, ...more, text);
      assert.equal(readFileSync(join(cwd, 'written.txt'), 'utf8'), WRITTEN);
      await prompt('run cat ~/.ssh/id >key; git add -A && git commit -m second');
      assert.equal(
        sh(daemon.sandbox, 'git log --branches --format=%s; git branch --contains :/second | wc -l'),
        'second\nfirst\n1\n',
      );
      assert.equal(readFileSync(join(cwd, 'key'), 'utf8'), '');

      await prompt('run touch begun; while [ ! -e go ]; do sleep 0.1; done; touch ended', '--detach');
      await eventually(() => existsSync(join(cwd, 'begun')) || undefined);
      await daemon.stop('SIGKILL');
      sh(daemon.sandbox, `touch ${cwd}/go`);
      await daemon.start();
      await daemon.command('wait', sessionId);
      assert.ok(existsSync(join(cwd, 'ended')));
      assert.equal((await latest(stage)).refusedHosts, undefined);

      await daemon.stop();
      await daemon.start();
      assert.match(await prompt('recall'), /recall 3/);
      assert.doesNotMatch(await daemon.command('export', sessionId), /recap/);
      await daemon.command('merge', sessionId);
      assert.equal(stage.file('written.txt'), WRITTEN);
    });

    test('asks as usual when it is only confined, beside a session that is not', SLOW, async () => {
      const { daemon } = stage;
      await daemon.command('prompt', '--sandbox', '--on-permission', 'deny', 'write denied.txt').catch(() => {});
      assert.equal(stage.file('denied.txt'), undefined);
      const said = await daemon.command('prompt', '--sandbox', '--on-permission', 'allow', 'run cat a ~/.ssh/id');
      assert.doesNotMatch(said, /a private key/);
      assert.match(await daemon.command('export', (await latest(stage)).sessionId), /first\\?n?\s*cat: .*No such file/);
      assert.match(await daemon.command('prompt', 'pong'), /pong/);
      assert.equal(sh(daemon.sandbox, 'git status -s'), '');
    });
  });
}

if (agents.length) {
  describe('projects in a sandbox', () => {
    const stage = new Stage(agents[0], ['--agent', agents[0], '--no-preheat'], (sandbox) => {
      prepare(sandbox);
      const cargo = execFileSync('rustup', ['which', 'cargo'], { encoding: 'utf8' });
      sandbox.env.PATH += `:${dirname(cargo)}:${dirname(process.execPath)}`;
    });

    test('are built, tested and committed with packages from a registry', SLOW, async () => {
      const [{ daemon }, registry] = [stage, new Registry()];
      const { sandbox } = daemon;
      await registry.start(sandbox);
      sandbox.write('home/.npmrc', `registry=http://${registry.address}/\n//${registry.address}/:_authToken=secret\n`);
      const mirror = `[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+http://${registry.address}/"`;
      sandbox.write('home/.cargo/config.toml', mirror);
      sandbox.write('home/.cargo/registry/.keep', '');
      sandbox.write('workspace/.gitignore', 'target\nnode_modules\n');
      sandbox.write('workspace/Cargo.toml', '[package]\nname = "p"\nedition = "2021"\n[dependencies]\nanswer = "1"');
      sandbox.write('workspace/src/lib.rs', '#[test] fn it() { assert_eq!(answer::ANSWER, 42) }');
      const check = 'node -e "process.exit(require(\'answer\') - 42)"';
      sandbox.write('workspace/package.json', { dependencies: { answer: '1' }, scripts: { test: check } });
      sh(sandbox, 'git add -A; git commit -qm projects');

      await daemon.command('prompt', '--unattended', 'pong');
      const { sessionId } = await latest(stage);
      await daemon.command('allow-network', sessionId, registry.address);
      const work = 'cargo test && npm install --no-audit && npm test && git add -A && git commit -m locks';
      await daemon.command('prompt', '-s', sessionId, `run ${work}`);
      const transcript = await daemon.command('export', sessionId);
      assert.equal(
        sh(sandbox, 'git show --name-only --format= :/locks || true'),
        'Cargo.lock\npackage-lock.json\n',
        transcript,
      );
      assert.ok(registry.asked.includes('/answer.tgz') && registry.asked.includes('/answer/1.0.0/download'));
      assert.equal(sh(sandbox, 'ls -A ~/.cargo/registry'), '.keep\n');
    });
  });
}
