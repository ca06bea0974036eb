import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Relay } from './support/relay.ts';
import { box, button, expect, expectUsable, replies, send, test } from './support/fixtures.ts';

test('a link signs in once, and leaves no code in the address', async ({ acpd, page, other }) => {
  const link = await acpd.link();
  await page.goto(link);
  await expect(page.getByText('No sessions yet')).toBeVisible();
  expect(page.url()).not.toContain('code');

  await other.goto(link);
  await expect(other.getByRole('alert')).toContainText('used already');
  await expect(other.getByRole('heading', { name: 'Sign in' })).toBeVisible();
});

test('a pasted token signs in, is not kept, and signing out ends the credential', async ({ acpd, page }) => {
  await page.goto(acpd.url);
  await page.getByLabel('token').fill('wrong');
  await button(page, 'Sign in').click();
  await expect(page.getByRole('alert')).toHaveText('That token is not valid here.');
  await expectUsable(page);

  await page.getByLabel('token').fill(` ${acpd.daemon.token} `);
  await button(page, 'Sign in').click();
  await expect(page.getByText('No sessions yet')).toBeVisible();
  const credential: string = await page.evaluate(() => JSON.parse(localStorage['acpd:/:token']));
  expect(await page.evaluate(() => JSON.stringify(localStorage) + document.cookie)).not.toContain(acpd.daemon.token);
  await acpd.http('GET', '/acpd/me', undefined, credential);

  await button(page, 'Sign out').click();
  await expect(page.getByRole('heading', { name: 'Sign in' })).toBeVisible();
  await expect(acpd.http('GET', '/acpd/me', undefined, credential)).rejects.toThrow('401');
});

test('revoking a token signs its browser out @desktop', async ({ acpd, page }) => {
  await page.goto(await acpd.link(undefined, await acpd.tokenFor('ada', 'operator')));
  await expect(page.getByText('No sessions yet')).toBeVisible();
  await acpd.http('DELETE', '/acpd/tokens/ada');
  await expect(page.getByRole('heading', { name: 'Sign in' })).toBeVisible();
});

test('a sign-in outlives the daemon, and is of no use on another port @desktop', async ({ acpd, page, session }) => {
  await acpd.daemon.stop();
  await acpd.daemon.start();
  await page.reload();
  await send(page, 'echo still here');
  await expect(replies(page)).toHaveText(['still here']);

  const elsewhere = new Relay(() => Number(new URL(acpd.daemon.url).port));
  await page.goto(`http://127.0.0.1:${await elsewhere.listen()}/#session=${session}`);
  await expect(page.getByRole('heading', { name: 'Sign in' })).toBeVisible();
  elsewhere.close();
});

test('the daemon serves the built files, compressed and under a strict policy @desktop', async ({ acpd }) => {
  for (const path of ['', 'assets/app.js', 'assets/app.css', 'assets/highlight.js', 'sw.js']) {
    const response = await fetch(acpd.url + path);
    const built = join(import.meta.dirname, '../../crates/acpd-server/src/console/built', path || 'index.html');
    expect((await response.text()) === readFileSync(built, 'utf8'), `acpd was built with this /${path}`).toBe(true);
    expect(response.headers.get('Content-Encoding')).toBe('gzip');
    expect(response.headers.get('Content-Security-Policy')).toMatch(/^default-src 'none';.*frame-ancestors 'none'$/);
    const again = await fetch(acpd.url + path, { headers: { 'If-None-Match': response.headers.get('ETag') ?? '' } });
    expect(again.status).toBe(304);
  }
});

test('it can be installed, and opens without a network @phone', async ({ acpd, page, context }) => {
  await page.goto(await acpd.link());
  await page.evaluate(() => navigator.serviceWorker.ready);
  const { installabilityErrors } = await (await context.newCDPSession(page)).send('Page.getInstallabilityErrors');
  expect(installabilityErrors.filter(({ errorId }) => errorId !== 'in-incognito')).toEqual([]);

  await page.waitForFunction(() => navigator.serviceWorker.controller);
  acpd.relay.cut('down');
  await page.reload();
  await expect(page.getByText('Offline')).toBeVisible();
  acpd.relay.flow = 'up';
  await expect(page.getByText('No sessions yet')).toBeVisible();
});

test.describe(() => {
  test.use({ flags: '--base-path /agent' });
  test('it works under a base path @desktop', async ({ page, session }) => {
    expect(page.url()).toContain(`/agent/#session=${session}`);
    await send(page, 'echo under a path');
    await expect(replies(page)).toHaveText(['under a path']);
    await expect(box(page)).toBeEmpty();
  });
});

test.describe(() => {
  test.use({ flags: '--no-web' });
  test('--no-web turns it off @desktop', async ({ acpd }) => {
    await expect(acpd.http('GET', '/')).rejects.toThrow('404');
    await expect(acpd.http('GET', '/assets/app.js')).rejects.toThrow('404');
  });
});
