// Sends the same calls to `qwen serve` and to acpd, each in front of its own real qwen, and compares the answers.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { it } from 'node:test';
import { Daemon, killIfAlive } from '../lib/daemon.ts';
import { Sandbox } from '../lib/sandbox.ts';
import { DIFFERENCES } from './differences.ts';
import { git } from './git-scenario.ts';
import { Probe } from './probe.ts';
import { type Controls, crash, everyRoute, limits, MCP_SERVER } from './scenario.ts';

type Scenario = (probe: Probe, daemon: Controls) => Promise<void>;

/** The processes under `parent` whose command line matches, and those under them. */
function descendants(parent: number, pattern = '.'): number[] {
  const found = spawnSync('pgrep', ['-P', `${parent}`, '-f', '--', pattern], { encoding: 'utf8' }).stdout;
  return (found.match(/\d+/g) ?? []).map(Number).flatMap((pid) => [pid, ...descendants(pid)]);
}

async function startQwenServe(sandbox: Sandbox, flags: string[]) {
  const token = 'differential-token-0123456789';
  const child = spawn('qwen', ['serve', '--port', '0', '--no-web', '--initialize-timeout-ms', '60000', ...flags], {
    cwd: sandbox.workspace,
    env: { ...sandbox.env, QWEN_SERVER_TOKEN: token },
    stdio: ['ignore', 'pipe', 'ignore'],
    detached: true,
  });
  const closed = once(child, 'close');
  const url = await new Promise<string>((listening, failed) => {
    createInterface(child.stdout).on('line', (line) => {
      const found = line.match(/listening on (http:\S+)/)?.[1];
      if (found) listening(found);
    });
    closed.then(() => failed(new Error('qwen serve did not start')), failed);
  });
  let stopped: Promise<unknown> | undefined;
  // The command is a launcher, so the signal goes to its whole group.
  const stop = async (): Promise<void> =>
    void (await (stopped ??= Promise.all([closed, child.pid && process.kill(-child.pid)])));
  const killAgents = (): void => {
    const family = child.pid ? [child.pid, ...descendants(child.pid)] : [];
    for (const pid of new Set(family.flatMap((parent) => descendants(parent, '--acp')))) killIfAlive(pid);
  };
  return { url, token, sandbox, stop, killAgents };
}

const startAcpd = (sandbox: Sandbox, flags: string[]) => new Daemon(sandbox, ['--agent', 'qwen', ...flags]).start();

async function observe(start: typeof startQwenServe, scenario: Scenario, flags: string[], settings: object) {
  const sandbox = await Sandbox.create('qwen');
  const home = JSON.parse(readFileSync(join(sandbox.home, '.qwen/settings.json'), 'utf8'));
  sandbox.write('home/.qwen/settings.json', { ...home, ...settings });
  sandbox.write('workspace/.qwen/settings.json', { tools: { approvalMode: 'default' } });
  sandbox.write('workspace/.gitignore', '*.log\n');
  const daemon = await start(sandbox, flags);
  try {
    const probe = new Probe(daemon);
    await scenario(probe, daemon);
    return probe.noted;
  } catch (cause) {
    throw new Error(`in ${start.name}: ${(cause as Error).stack}`, { cause });
  } finally {
    await daemon.stop();
    sandbox.remove();
  }
}

const subject = (fact: string) => fact.split(' ')[0];

/**
 * Each is `[step, fact]`. A fact that begins with `-` holds only for `qwen serve`, and one with `+` only for acpd.
 * `++` is about a field that `qwen serve` does not send at all.
 */
async function compare(scenario: Scenario, flags: string, settings: object): Promise<string[][]> {
  const runs = [startQwenServe, startAcpd].map((start) => observe(start, scenario, flags.split(' '), settings));
  const failures = (await Promise.allSettled(runs)).flatMap((run) => (run.status === 'rejected' ? [run.reason] : []));
  assert.deepEqual(failures, []);
  const [qwenServe, acpd] = await Promise.all(runs);
  assert.deepEqual([...acpd.keys()], [...qwenServe.keys()]);
  console.log(`${scenario.name}: ${acpd.size} steps`);
  return [...qwenServe].flatMap(([step, theirs]) => {
    const [ours, subjects] = [acpd.get(step) ?? new Set<string>(), new Set([...theirs].map(subject))];
    return [
      ...[...theirs].filter((fact) => !ours.has(fact)).map((fact) => `- ${fact}`),
      ...[...ours]
        .filter((fact) => !theirs.has(fact))
        .map((fact) => `${subjects.has(subject(fact)) ? '+' : '++'} ${fact}`),
    ].map((fact) => [step, fact]);
  });
}

it('acpd differs from qwen serve only as its manual says', { timeout: 600_000 }, async () => {
  const found = [
    ...(await compare(everyRoute, '--enable-session-shell --max-pending-prompts-per-session 3', {
      mcpServers: { demo: MCP_SERVER },
    })),
    ...(await compare(limits, '--max-sessions 1 --prompt-deadline-ms 120000', {
      policy: { permissionStrategy: 'consensus' },
    })),
    ...(await compare(git, '--max-sessions 2', {})),
    ...(await compare(crash, '--max-sessions 2', { policy: { permissionStrategy: 'designated' } })),
  ];
  const meant = found.map(([step, fact]) =>
    DIFFERENCES.find(([, steps, facts]) => steps.test(step) && facts.test(fact)),
  );
  const unlisted = found.filter((_, place) => !meant[place]).map((pair) => pair.join('  '));
  assert.ok(unlisted.length === 0, `not listed:\n${unlisted.join('\n')}`);

  const manual = readFileSync(join(import.meta.dirname, '../../docs/from-qwen-serve.md'), 'utf8');
  for (const difference of DIFFERENCES) {
    assert.ok(manual.includes(`| ${difference[0]} |`), `the manual has no row for "${difference[0]}"`);
    assert.ok(meant.includes(difference), `no longer a difference: ${difference}`);
  }
});
