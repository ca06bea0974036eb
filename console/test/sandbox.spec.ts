// Unattended sessions, which need bubblewrap.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { button, expect, expectUsable, send, test } from './support/fixtures.ts';

const REPOSITORY = 'git init -q; git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first';

test('an unattended session says so, and a tap allows the host that it was refused @phone', async ({ page, acpd }) => {
  const server = createServer((_, response) => response.end('reached')).listen(0, '127.0.0.1');
  await once(server.unref(), 'listening');
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  execFileSync('sh', ['-ec', REPOSITORY], { cwd: acpd.daemon.sandbox.workspace });
  await page.goto(`${await acpd.link()}&new`);
  await page.getByRole('checkbox', { name: /Unattended/ }).check();
  await expect(page.getByRole('checkbox', { checked: true, disabled: true })).toHaveCount(2);
  await button(page, 'Start session').tap();
  await expect(page.locator('.top-title')).toContainText('unattended, confined');

  const fetch = `run curl -s --noproxy '' http://${address}/`;
  await send(page, fetch);
  const refused = page.getByRole('group', { name: 'Refused host' });
  await expect(refused).toContainText(address);
  await expectUsable(page);
  await button(refused, 'Allow host').tap();
  await expect(refused).toHaveCount(0);
  await send(page, fetch);
  await expect(page.getByText('exit 0 reached')).toBeVisible();
  await page.getByRole('link', { name: /^Sessions/ }).tap();
  await expect(page.locator('.entry-facts')).toContainText('confined');
  server.close();
});
