// Reviewing a session's changes, in a repository.
import { execFileSync } from 'node:child_process';
import type { Locator, Page } from '@playwright/test';
import type { Acpd } from './support/acpd.ts';
import { box, button, expect, expectUsable, prompts, send, test } from './support/fixtures.ts';

const sh = (acpd: Acpd, script: string): string =>
  execFileSync('sh', ['-ec', script], { cwd: acpd.daemon.sandbox.workspace, encoding: 'utf8' });

const REPOSITORY = `git init -q -b main; git config user.name A; git config user.email a@example.com
  echo 'const limit = 10;' >a.js; git add -A; git commit -qm first`;

const review = (page: Page): Locator => page.getByRole('dialog', { name: 'Changes' });

async function confirm(page: Page, name: string): Promise<void> {
  await button(page, `${name}…`).click();
  await button(review(page), name).click();
}

test('work in a worktree is reviewed, commented on and merged @phone', async ({ page, acpd }) => {
  sh(acpd, REPOSITORY);
  await page.goto(`${await acpd.link()}&new`);
  await page.getByRole('checkbox', { name: /worktree/ }).check();
  await button(page, 'Start session').tap();
  const files = String.raw`sed -i s/10/20/ a.js; echo '<img src=x>' >'<b>.html'; printf '\0' >blob; seq 3000 >large`;
  await send(page, `run cd $CWD; ${files}`);
  await button(page, 'Turn 1 changed 4 files: +3002 −1').tap();
  await expect(review(page).locator('mark.hljs-number')).toHaveText(['10', '20']);
  await expect(review(page).locator('.review-line code')).toHaveText(['<img src=x>', /10/, /20/]);
  await expect(review(page).getByText('A binary file was added.')).toBeVisible();
  await expect(review(page).getByText('large: open to see')).toBeVisible();
  await page.getByRole('button', { name: /limit = 20/ }).tap();
  await page.keyboard.type('Make it 30');
  await expectUsable(page);
  await button(page, 'See all to merge').tap();
  await button(page, 'Merge…').tap();
  await expect(review(page).getByText('You have 1 comment that the agent has not seen.')).toBeVisible();
  await button(page, 'Cancel').tap();
  await button(page, 'Send 1 comment').tap();
  await expect(prompts(page).last()).toContainText(/a\.js, line 1:\s+> const limit = 20;\s+Make it 30/);

  await expect(page.getByText('Working…')).toHaveCount(0);
  await button(page, 'Changes').tap();
  sh(acpd, 'echo mine >large');
  await confirm(page, 'Merge');
  await expect(review(page).getByRole('alert')).toContainText(/would overwrite[^]*large/);
  await expect(review(page).locator('.review-line code')).toHaveCount(3);
  await button(page, 'Merge…').tap();
  sh(acpd, 'rm large; echo unseen >"$(echo ../data.worktrees/*/)late"');
  await button(review(page), 'Merge').tap();
  await expect(review(page).getByRole('alert')).toContainText('not those that were reviewed');
  await expect(review(page).getByText('unseen')).toBeVisible();
  await confirm(page, 'Merge');
  await expect(review(page).getByRole('status')).toContainText('Merged into main');
  expect(sh(acpd, 'cat a.js late')).toBe('const limit = 20;\nunseen\n');
});

test('an undo that conflicts asks again, and an approver only reads @desktop', async ({ page, other, acpd }) => {
  sh(acpd, REPOSITORY);
  const session = await acpd.newSession();
  await acpd.turn(session, 'run echo turn >a.js');
  await other.goto(await acpd.link(session, await acpd.tokenFor('ann', 'approver')));
  await button(other, 'Changes').click();
  await expect(review(other).locator('.review-line')).toHaveCount(2);
  await expect(review(other).getByRole('button')).toHaveCount(1);

  sh(acpd, 'echo mine >a.js');
  await page.goto(await acpd.link(session));
  await expect(box(page)).toBeVisible();
  await button(page, 'Changes').click();
  await confirm(page, 'Undo');
  await expect(review(page).getByRole('alert')).toContainText('a.js');
  await button(page, 'Undo anyway').click();
  await expect(review(other).getByText('No file is changed.')).toBeVisible();
  await confirm(page, 'Redo');
  await expect(review(page).getByRole('status')).toContainText('Redid turn 1 in 1 file');
  expect(sh(acpd, 'cat a.js')).toBe('mine\n');
});
