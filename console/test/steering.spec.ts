// A message that is sent during a turn: it joins it, stops it, or goes with a rejection.
import type { Locator, Page } from '@playwright/test';
import { say, script } from './support/acpd.ts';
import {
  box,
  button,
  card,
  expect,
  expectUsable,
  offline,
  prompts,
  queued,
  replies,
  send,
  test,
} from './support/fixtures.ts';

const way = (page: Page, name: string): Locator => page.getByRole('radio', { name });

async function sendAs(page: Page, name: string, text: string): Promise<void> {
  await box(page).fill(text);
  await way(page, name).click();
  await button(page, 'Send').click();
}

test.describe(() => {
  test.use({ agent: { steering: true } });
  test('a steer shows once, where it was taken, and its turn ends once @phone', async ({ page, session }) => {
    const start = script(`echo ${session}`, 'hang');
    await send(page, start);
    await expect(replies(page)).toHaveCount(1);
    await box(page).fill('go left');
    await way(page, 'Steer').tap();
    await expect(box(page)).toBeFocused();
    await page.reload();
    await expect(way(page, 'Steer')).toBeChecked();
    await expectUsable(page);
    await button(page, 'Send').tap();
    await expect(replies(page)).toHaveCount(2);
    await expect(queued(page)).toHaveCount(0);
    await box(page).fill('next');
    await expect(way(page, 'Queue')).toBeChecked();

    await button(page, 'Stop').tap();
    const rows = [`Prompt${start}`, session, 'Promptgo leftSent into the turn', 'steered go left', /unread/, 'Stopped'];
    await expect(page.locator('.row')).toHaveText(rows);
    await page.reload();
    await expect(page.locator('.row')).toHaveText(rows);
  });
});

test('an interrupt passes the queue, and so does a steer that the agent cannot take @desktop', async ({
  acpd,
  page,
  session,
}) => {
  const code = script(say('```\nbe'), 'gate go', say('gun\n```'), 'hang');
  for (const text of [code, 'echo queued']) await acpd.begin(session, text);
  await expect(replies(page)).toHaveCount(1);
  await sendAs(page, 'Steer', 'echo steer');
  await expect(page.getByText('takes no message during a turn')).toBeVisible();
  acpd.openGate('go');
  await expect(replies(page).locator('pre')).toHaveText(['begun']);
  await sendAs(page, 'Interrupt', 'echo interrupt');
  await expect(replies(page)).toHaveText([/begun/, 'interrupt', 'steer', 'queued']);
  await expect(page.getByText('Stopped')).toHaveCount(1);
});

test('an unsent interrupt lasts through a reload, and stops only the turn that it was meant for @desktop', async ({
  acpd,
  page,
  session,
}) => {
  const interruptOffline = async (text: string): Promise<void> => {
    acpd.relay.cut('down');
    await expect(offline(page)).toBeVisible();
    await sendAs(page, 'Interrupt', text);
    await expect(page.getByText('To interrupt')).toBeVisible();
    await page.goto('about:blank');
    acpd.relay.flow = 'up';
  };
  const comeBack = () => page.goto(`${acpd.url}#session=${session}`);
  await send(page, 'echo first ;; hang');
  await expect(button(page, 'Stop')).toBeVisible();
  await interruptOffline('echo second ;; hang');
  await comeBack();
  await expect(replies(page)).toHaveText(['first', 'second']);

  await interruptOffline('echo late');
  await acpd.call('_acpd/session/cancel', { sessionId: session });
  await acpd.begin(session, 'gate third ;; echo third');
  await comeBack();
  await expect(queued(page)).toHaveText(['echo late']);
  await box(page).fill('echo unsure');
  await way(page, 'Interrupt').click();
  await acpd.begin(session, 'echo fourth ;; hang');
  acpd.openGate('third');
  await expect(replies(page)).toHaveText(['first', 'second', 'third', 'late', 'fourth']);
  await expect(way(page, 'Queue')).toBeChecked();
});

test('a request is rejected with a message, which takes an operator @phone', async ({ acpd, page, other, session }) => {
  await other.goto(await acpd.link(session, await acpd.tokenFor('ann', 'approver')));
  await send(page, 'flood 40 64 ;; ask');
  await expect(button(card(other), 'Reject')).toBeVisible();
  await expect(other.getByText('Reject with a message')).toHaveCount(0);

  for (const size of [
    { width: 360, height: 640 },
    { width: 844, height: 390 },
  ]) {
    await page.setViewportSize(size);
    await button(page, 'More').tap();
    await button(page, 'Reject with a message').tap();
    await expect(box(page)).toBeFocused();
    await expect(button(page, 'Go to the end')).toBeHidden();
  }
  await page.keyboard.type('echo not that file');
  await expectUsable(page);

  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await button(page, 'Send').tap();
  await expect(page.getByRole('alert')).toContainText('cannot be reached');
  acpd.relay.flow = 'up';
  await page.reload();
  await expect(way(page, 'Reject')).toBeChecked();
  await button(page, 'Send').dblclick();
  await expect(replies(page)).toContainText(['"optionId":"reject"', 'not that file']);
  await expect(prompts(page)).toHaveText([/ask$/, 'echo not that file']);
  await expect(box(page)).toHaveValue('');
});

test('a double tap does not answer a card that moves under it @desktop', async ({ acpd, page, session }) => {
  await acpd.begin(session, 'ask');
  await button(page, 'Reject with a message').dblclick({ position: { x: 20, y: 20 } });
  await expect(way(page, 'Reject')).toBeChecked();
  await send(page, 'echo why');
  await expect(replies(page)).toContainText(['"optionId":"reject"', 'why']);
});
