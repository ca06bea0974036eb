// The search of what was said, and the way from a hit to its place.
import { say, script, update } from './support/acpd.ts';
import { button, expect, expectUsable, test } from './support/fixtures.ts';

const LONG = 'A paragraph.\n\n'.repeat(40);
const steps = (count: number): string =>
  `repeat ${count} ${update('tool_call', { toolCallId: 'c$N', title: 'Step $N', status: 'completed' })}`;

test('a hit shows its words in context, and opens the session at that place', async ({ acpd, page }) => {
  const session = await acpd.newSession('Birds');
  await acpd.turn(
    session,
    script(steps(200), say(LONG), say('The <b>king'), say(`fisher</b> dives.\n\n${LONG}`), steps(1500), say('Over.')),
  );
  await page.goto(await acpd.link());
  await page.getByRole('searchbox').fill('dives KINGF');
  const hit = page.getByRole('list', { name: 'In conversations' }).getByRole('link');
  await expect(hit).toContainText(/A paragraph. The <b>kingfisher<\/b> dives. A paragraph.*Reply · Birds/);
  await expect(hit.locator('mark')).toHaveText(['kingfisher', 'dives']);
  await expectUsable(page);

  await hit.click();
  await expect(page.locator('.found').getByText('kingfisher')).toBeInViewport();
  await expect(page.getByText('Step 500', { exact: true })).toHaveCount(0);
  await button(page, 'Show later').click();
  await expect(page.getByText('Step 500', { exact: true })).toBeAttached();
  await expect(page.getByText('Step 298', { exact: true })).toBeInViewport();
  await button(page, 'Go to the end').click();
  await expect(page.getByText('Over.', { exact: true })).toBeInViewport();
  await expect(button(page, 'Show later')).toBeHidden();
});

test('hits in the session that is open move its view @desktop', async ({ acpd, page, session }) => {
  await acpd.turn(session, script(steps(150), say('Over.')));
  const hits = page.getByRole('list', { name: 'In conversations' }).getByRole('link');
  for (const step of ['Step 17', 'Step 120']) {
    await page.getByRole('searchbox').fill(`"${step}"`);
    await hits.filter({ hasText: step }).click();
    await expect(page.locator('.found')).toContainText(step);
    await expect(page.locator('.found')).toBeInViewport();
  }
  await page.getByRole('searchbox').fill('albatross');
  await expect(page.getByText('No message matches')).toBeVisible();
});
