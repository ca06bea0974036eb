// Prompts while they wait: for their turn, or for a time.
import type { SessionDetails } from '../src/api/wire.ts';
import { box, button, expect, expectUsable, offline, queued, replies, send, test } from './support/fixtures.ts';

test('a queued prompt is edited whole, and another is run next @phone', async ({ acpd, page, session }) => {
  const long = `echo ${'long '.repeat(300)}end`;
  const editor = page.getByRole('textbox', { name: 'Queued message' });
  for (const text of ['gate go', long, 'echo third']) await acpd.begin(session, text);
  await button(page, 'Edit').first().tap();
  await expect(editor).toHaveValue(long);
  await editor.fill('echo edited');
  await page.reload();
  await expect(editor).toHaveValue('echo edited');
  await expectUsable(page);
  await button(page, 'Save').tap();
  await expect(queued(page)).toHaveText(['echo edited', 'echo third']);
  await button(page, 'Run next').tap();
  await expect(queued(page)).toHaveText(['echo third', 'echo edited']);

  await box(page).fill('a draft');
  await button(page, 'Edit').last().tap();
  await editor.fill('too late');
  acpd.openGate('go');
  await expect(replies(page)).toHaveText(['third', 'edited']);
  await expect(page.getByRole('alert')).toContainText('can no longer be changed');
  await button(page, 'Use as a new message').tap();
  await expect(box(page)).toHaveValue('a draft\n\ntoo late');
  await expect(editor).toBeHidden();
});

test('removing a prompt that has just started does not stop its turn @desktop', async ({ acpd, page, session }) => {
  for (const text of ['gate go', 'hang']) await acpd.begin(session, text);
  await expect(button(page, 'Remove from the queue')).toBeEnabled();
  const view = () => acpd.call<SessionDetails>('_acpd/session/get', { sessionId: session });
  const release = acpd.relay.delay();
  acpd.openGate('go');
  await expect.poll(async () => (await view()).prompts).toMatchObject([{ text: 'hang', running: true }]);
  await button(page, 'Remove from the queue').click();
  release();
  await expect(page.getByRole('alert')).toContainText('has started');
  expect((await view()).prompts).toMatchObject([{ text: 'hang', running: true }]);
});

test.describe(() => {
  test.use({ timezoneId: 'Asia/Kolkata' });
  test('a prompt for later holds up nothing, and can be run now @phone', async ({ acpd, page, session }) => {
    const view = () => acpd.call<SessionDetails>('_acpd/session/get', { sessionId: session });
    const day = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
    await box(page).fill('limit 3600000');
    await button(page, 'Send later').tap();
    await page.getByLabel('Time').fill('2020-01-01T18:30');
    await button(page, 'Schedule').tap();
    await expect(page.getByRole('alert')).toHaveText('That time has passed.');
    await expectUsable(page);
    await page.getByLabel('Time').fill(`${day}T18:30`);
    await page.getByLabel('carry on after the reset').check();
    await button(page, 'Schedule').tap();
    await expect(page.getByText(/Planned for .*6:30\sPM/)).toBeVisible();
    expect((await view()).prompts).toMatchObject([{ notBefore: Date.parse(`${day}T13:00Z`) }]);
    await expect(page.locator('.entry')).toContainText('1 for later');

    await send(page, 'echo now');
    await expect(replies(page)).toHaveText(['now']);
    await expect(button(page, 'Stop').or(page.getByText('Working…'))).toHaveCount(0);
    await button(page, 'Run next').tap();
    await expect(page.getByText('Held until')).toBeVisible();
    await expect(queued(page)).toContainText(['Carry on']);
  });
});

test('a prompt whose time came while it was unsent still runs @desktop', async ({ acpd, page, session }) => {
  // With its clock two hours behind, the browser plans for a time that has passed when it next hears the daemon's.
  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await page.clock.setSystemTime(Date.now() - 7_200_000);
  await box(page).fill(`echo ${session}`);
  await button(page, 'Send later').click();
  await button(page, 'In 15 min').click();
  await button(page, 'Schedule').click();
  await expect(page.getByText(/For .* Will be sent/)).toBeVisible();
  acpd.relay.flow = 'up';
  await page.reload();
  await expect(replies(page)).toHaveText([session]);
});
