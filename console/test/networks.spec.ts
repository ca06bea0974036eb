import { say, script } from './support/acpd.ts';
import { box, button, card, expect, offline, prompts, replies, send, test } from './support/fixtures.ts';
import { NAMED_HOST } from './support/relay.ts';

const counted = (letter: string): string => Array.from({ length: 200 }, (_, n) => `${letter}${n} `).join('');

test('a turn goes on while offline, and its text is exact afterwards', async ({ acpd, page, context, session }) => {
  await send(page, script('repeat 200 echo a$N ', 'gate away', 'repeat 200 echo b$N ', 'ask', 'echo .'));
  await expect(replies(page)).toHaveText([counted('a')]);
  acpd.relay.cut('down');
  await context.setOffline(true);
  await expect(offline(page)).toBeVisible();
  acpd.openGate('away');
  await expect.poll(async () => (await acpd.view(session)).session.state).toBe('waiting');
  await send(page, 'echo written offline');
  await expect(page.getByText('Will be sent when the connection returns')).toBeVisible();

  acpd.relay.flow = 'up';
  await context.setOffline(false);
  await button(page, 'Allow').click();
  await expect(offline(page)).toBeHidden();
  await expect(replies(page)).toHaveText([counted('a') + counted('b'), /^result .*}\.\s*$/, 'written offline']);
  expect((await acpd.view(session)).promptCount).toBe(2);
});

for (const reload of [false, true]) {
  test(`a prompt whose receipt is lost runs once${reload ? ', across a reload' : ''} @phone`, async ({
    acpd,
    page,
    session,
  }) => {
    await send(page, 'echo ready');
    await expect(replies(page)).toHaveText(['ready']);
    acpd.relay.flow = 'deaf';
    await send(page, 'echo once');
    await expect.poll(async () => (await acpd.view(session)).promptCount).toBe(2);
    await expect(page.getByText('Sending…')).toBeVisible();
    acpd.relay.cut('up');
    if (reload) await page.reload();

    await send(page, 'echo next');
    await expect(replies(page)).toHaveText(['ready', 'once', 'next']);
    await expect(prompts(page)).toHaveText(['echo ready', 'echo once', 'echo next']);
    expect((await acpd.view(session)).promptCount).toBe(3);
  });
}

test('a prompt written offline is sent though its session has been left @phone', async ({ acpd, page, session }) => {
  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await send(page, 'echo from the tunnel ;; hang');
  await page.getByRole('link', { name: 'Sessions' }).click();
  acpd.relay.flow = 'up';
  await page.getByRole('list', { name: 'Working' }).getByRole('link').click();
  await expect(replies(page)).toHaveText(['from the tunnel']);
  await expect(prompts(page)).toHaveCount(1);
  expect((await acpd.view(session)).promptCount).toBe(1);
});

test('a socket that died in sleep is found out on waking @phone', async ({ acpd, page, session }) => {
  await expect(page.getByRole('heading', { name: 'Work' })).toBeVisible();
  await send(page, 'echo awake');
  await expect(replies(page)).toHaveText(['awake']);
  acpd.relay.flow = 'deaf';
  await acpd.turn(session, 'echo missed');
  await page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));
  await expect(offline(page)).toBeVisible();
  acpd.relay.cut('up');
  await expect(replies(page)).toHaveText(['awake', 'missed']);
});

test('a turn and its request outlive a killed daemon @desktop', async ({ acpd, page, session }) => {
  await acpd.begin(session, 'echo before ;; ask');
  await expect(card(page)).toBeVisible();
  await acpd.daemon.stop('SIGKILL');
  await expect(offline(page)).toBeVisible();
  await acpd.daemon.start();
  await expect(offline(page)).toBeHidden();
  await button(page, 'Allow').click();
  await expect(replies(page)).toHaveText(['before', /"optionId":"allow"/]);
});

test('ten tabs each use one WebSocket, and all can stop their turn @desktop', async ({ acpd, page, context }) => {
  await page.goto(await acpd.link());
  await expect(page.getByText('No sessions yet')).toBeVisible();
  const tabs = [];
  let sockets = 0;
  for (let n = 0; n < 10; n++) {
    const [tab, session] = await Promise.all([context.newPage(), acpd.newSession(`Tab ${n}`)]);
    tab.on('websocket', () => sockets++);
    await Promise.all([tab.goto(`${acpd.url}#session=${session}`), acpd.begin(session, `echo tab ${n} ;; hang`)]);
    tabs.push(tab);
  }
  for (const [n, tab] of tabs.entries()) {
    await expect(replies(tab)).toHaveText([`tab ${n}`]);
    await button(tab, 'Stop').press('Enter');
    await expect(tab.getByText('Stopped', { exact: true })).toBeVisible();
  }
  for (const n of [0, 1, 0]) {
    await tabs[9].getByRole('link', { name: `Tab ${n}` }).click();
    await expect(replies(tabs[9])).toHaveText([`tab ${n}`]);
  }
  expect(sockets).toBe(10);
});

test.describe(() => {
  test.use({ flags: `--allow-host ${NAMED_HOST}` });
  for (const [host, sizes] of [
    [NAMED_HOST, ''],
    ['127.0.0.1', '@desktop'],
  ]) {
    test(`signing in, prompting, voting and copying work on http://${host} ${sizes}`, async ({ acpd, page }) => {
      await page.goto((await acpd.link(await acpd.newSession())).replace('127.0.0.1', host));
      expect(await page.evaluate(() => isSecureContext)).toBe(host !== NAMED_HOST);
      await send(page, script('ask', say(`\n\n\`\`\`sh\nping ${host}\n\`\`\``)));
      await button(page, 'Allow').click();
      await button(page, 'Copy code').click();
      await expect(button(page, 'Copied')).toBeVisible();
      await box(page).press('ControlOrMeta+V');
      await expect(box(page)).toHaveValue(`ping ${host}`);
    });
  }
});

test('a clock that is ten minutes off, or jumps, changes nothing', async ({ acpd, page }) => {
  const session = await acpd.newSession('Work');
  await page.goto(await acpd.link(session));
  const said = [];
  for (const minutes of [10, -10]) {
    await page.clock.setSystemTime(Date.now() + minutes * 60_000);
    for (const reload of [false, true]) {
      if (reload) await page.reload();
      said.push(`reply ${said.length}`);
      await send(page, `echo ${said.at(-1)}`);
      await expect(replies(page)).toHaveText(said);
      await expect(offline(page)).toBeHidden();
    }
    await expect(page.locator('.entry-age')).toHaveText(/now|1 min/);
  }
});
