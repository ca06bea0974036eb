// The three real agents named in $AGENTS work at once in worktrees of one repository.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentName } from '../../../interop/lib/agents.ts';
import { Sandbox } from '../../../interop/lib/sandbox.ts';
import { Acpd } from '../support/acpd.ts';
import { test as base, button, card, expect } from '../support/fixtures.ts';

const AGENTS = (process.env.AGENTS ?? '').split(' ') as AgentName[];
const TASKS = ['merged', 'undone', 'conflicting'];

const test = base.extend({
  // oxlint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  acpd: async ({}, provide, info) => {
    const names = [...new Set(AGENTS)];
    const flags = names.flatMap((name) => ['--agent', name]);
    const acpd = await Acpd.serve(await Sandbox.create(...names), flags);
    await provide(acpd);
    await acpd.stop();
    if (info.status !== 'passed') await info.attach('daemon', { body: acpd.daemon.log });
  },
});

test('of three results one is corrected and merged, one is undone and one conflicts', async ({ page, acpd }) => {
  expect(AGENTS).toHaveLength(TASKS.length);
  const [{ daemon }, { root, workspace, env }] = [acpd, acpd.daemon.sandbox];
  const sh = (script: string) => execFileSync('sh', ['-ec', script], { cwd: workspace, env, encoding: 'utf8' });
  sh(`git init -q -b main; git config user.name A; git config user.email a@example.com
    echo first >a; git add -A; git commit -qm first; cd ..; mkfifo ${TASKS.join(' ')}`);
  // No task ends before all three have begun.
  const task = daemon.sandbox.write('task', `echo $1 >a; touch ${root}/$1.begun; cat ${root}/$1`);
  const turns = TASKS.map((name, at) => {
    const where = ['--agent', AGENTS[at], '--worktree', '--branch', name];
    return daemon.command('prompt', '--on-permission', 'allow', ...where, `run sh ${task} ${name}`);
  });
  const begun = () => TASKS.filter((name) => existsSync(join(root, `${name}.begun`)));
  await Promise.race([expect.poll(begun).toEqual(TASKS), ...turns]);
  expect(begun()).toEqual(TASKS);
  sh(TASKS.map((name) => `echo >../${name}`).join('\n'));
  await Promise.all(turns);
  expect(sh('cat a; git status -s')).toBe('first\n');

  const worktrees = JSON.parse(await daemon.command('worktree', 'ls', '--json')) as Record<string, string>[];
  const worktree = Object.fromEntries(worktrees.map((it) => [it.branch, it] as const));
  const review = page.getByRole('dialog', { name: 'Changes' });
  const lines = review.locator('.review-line code');
  const open = async (branch: string) => {
    await page.goto('about:blank');
    await page.goto(await acpd.link(worktree[branch].sessionId));
    await button(page, 'Changes').tap();
    await expect(lines).toHaveText(['first', branch]);
  };
  const confirm = async (name: string) => {
    await button(page, `${name}…`).tap();
    await button(review, name).tap();
  };

  await open('merged');
  await lines.last().tap();
  await page.keyboard.type('run echo corrected | tee a');
  await button(page, 'Send 1 comment').tap();
  await card(page).locator('.button.primary').tap();
  await button(page, 'Turn 2 changed 1 file: +1 −1').tap();
  await expect(lines).toHaveText(['merged', 'corrected']);
  await button(page, 'See all to merge').tap();
  await expect(lines).toHaveText(['first', 'corrected']);
  await confirm('Merge');
  await expect(review.getByRole('status')).toContainText('Merged into main');

  await open('undone');
  await confirm('Undo');
  await expect(review.getByText('There is nothing to merge.')).toBeVisible();
  expect(sh(`cd ${worktree.undone.path}; cat a; git status -s`)).toBe('first\n');

  await open('conflicting');
  await expect(review.getByText(/cannot be merged yet.*conflict with main: a/)).toBeVisible();
  await confirm('Merge');
  await expect(review.getByRole('alert')).toContainText(/Have the agent merge main.*conflict with main:\s+a/);
  expect(sh('cat a; git status -s; git rev-list --count main')).toBe('corrected\n2\n');
});
