// A usage limit, and the ways on from it: waiting for the reset, or another agent.
import type { SessionDetails } from '../src/api/wire.ts';
import { box, button, expect, expectUsable, pickFromMenu, queued, replies, send, test } from './support/fixtures.ts';

test.use({ flags: '--agent second', timezoneId: 'UTC', locale: 'en-GB' });

test('a limit says when it is reset, and the work is planned once for then @phone', async ({ acpd, page, session }) => {
  const view = () => acpd.call<SessionDetails>('_acpd/session/get', { sessionId: session });
  const carryOn = page.getByRole('button', { name: /^Continue (at|now)/ });
  for (const text of ['gate go ;; limit 3600000', 'echo held']) await acpd.begin(session, text);
  acpd.openGate('go');
  await expect(page.getByText('Held until')).toBeVisible();
  const resetsAt = (await view()).session.failure?.usageLimit?.resetsAt ?? 0;
  const time = new Date(resetsAt).toISOString().slice(11, 16).replace(/^0/, '');
  await expect(page.locator('.row-failure')).toContainText(new RegExp(`usage limit was reached. Reset: .*${time}`));
  await expect(button(page, 'Continue with another agent')).toBeVisible();
  await expect(carryOn.or(button(page, 'Stop')).or(page.getByText('Working…'))).toHaveCount(0);

  await button(page, 'Remove from the queue').tap();
  await expect(carryOn).toContainText(time);
  await expect(page.locator('.entry')).toContainText(new RegExp(`Usage limit until .*${time}`));
  await expectUsable(page);
  await carryOn.dblclick();
  await expect(queued(page)).toContainText(['Carry on']);
  await expect(carryOn).toBeHidden();
  expect((await view()).prompts).toMatchObject([{ notBefore: resetsAt + 5000 }]);
  await page.getByRole('link', { name: 'Sessions' }).tap();
  await expect(page.getByText('1 for later')).toBeVisible();
  await expectUsable(page);
});

test('with no reset time, the work goes to another agent, with a recap @phone', async ({ acpd, page, session }) => {
  await acpd.turn(session, 'echo <b>the **task**</b>');
  await send(page, 'fail -32003 You have reached your usage limit');
  await expect(page.getByText('did not say when it is reset')).toBeVisible();
  await expect(page.getByRole('button', { name: /^Continue/ })).toHaveText(['Continue with another agent']);
  await button(page, 'Continue with another agent').tap();
  await expect(page.getByRole('radio', { name: 'second' })).toBeChecked();
  await expectUsable(page);
  await button(page.getByRole('dialog'), 'Hand over').tap();

  await expect(page.locator('.top-title')).toContainText('Fork of Worksecond');
  await expect(box(page)).toHaveValue(/^Carry on/);
  await send(page, 'echo taken over');
  await expect(replies(page).last()).toHaveText('taken over');
  const recap = page.locator('.row-recap');
  await expect(recap).toHaveText('Recap sent to the agent');
  await recap.getByRole('button').tap();
  await expect(recap).toContainText('echo <b>the **task**</b>');
  await expectUsable(page);

  await page.getByRole('main').getByRole('link', { name: /^Work/ }).tap();
  await expect(page).toHaveURL(new RegExp(session));
  await button(await pickFromMenu(page, 'Hand over'), 'Hand over').tap();
  await expect(page.getByText('Forked from Work')).toBeVisible();
  await acpd.call('session/delete', { sessionId: session });
  await expect(page.getByText('Forked from a deleted session')).toBeVisible();
});
