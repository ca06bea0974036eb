import type { Page } from '@playwright/test';
import { ask, script } from './support/acpd.ts';
import { button, card, expect, replies, test } from './support/fixtures.ts';

const form = (properties: object, required: string[] = []): string =>
  `request elicitation/create ${JSON.stringify({ mode: 'form', message: 'Tell me', requestedSchema: { type: 'object', properties, required } })}`;
const stored = (page: Page): Promise<string> => page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));

test('a form keeps to its schema, and sends what it shows @desktop', async ({ acpd, page, session }) => {
  const properties = {
    slug: { type: 'string', title: 'Slug', pattern: '^[a-z0-9-]+$' },
    size: { type: 'string', title: 'Size', enum: ['s', 'l'], enumNames: ['Small', 'Large'] },
    at: { type: 'string', title: 'When', format: 'date-time', default: '2027-03-04T05:06:07Z' },
    body: { type: 'string', title: 'Body', default: 'one\ntwo' },
    tag: { type: 'string', title: 'Tag', default: 'latest' },
    checks: { type: 'array', title: 'Checks', items: { enum: ['lint'] }, default: ['lint'] },
  };
  await acpd.begin(session, form(properties, ['slug']));
  await expect(page.getByLabel('When')).toHaveValue(/^2027-03-0\dT\d\d:\d\d:07$/);
  await expect(card(page).getByLabel('Body')).toHaveValue('one\ntwo');
  await page.getByLabel('Slug (required)').fill('Not a slug');
  await button(page, 'Submit').click();
  await expect(card(page).getByRole('alert')).toHaveText('Slug: it must match ^[a-z0-9-]+$.');
  await page.getByLabel('Slug').fill('a-1');
  await page.keyboard.press('Enter');
  await expect(page.getByLabel('Small')).toBeFocused();
  await page.getByLabel('Large').check();
  await card(page).getByLabel('Tag').clear();
  await card(page).getByLabel('lint').uncheck();
  await button(page, 'Submit').click();
  const content = { slug: 'a-1', size: 'l', at: '2027-03-04T05:06:07Z', body: 'one\ntwo', tag: '', checks: [] };
  await expect(replies(page)).toContainText([JSON.stringify(content)]);
  await expect(page.locator('.scroller')).toBeFocused();
});

test('Qwen’s multiple choice sends the ticks and the words @desktop', async ({ acpd, page, session }) => {
  const options = [{ label: 'Red' }, { label: 'Green' }, { label: 'Blue' }];
  await acpd.begin(session, ask({ _meta: { qwenQuestions: [{ question: 'Which?', multiSelect: true, options }] } }));
  await card(page).getByLabel('Red').check();
  await card(page).getByLabel('Blue').check();
  await card(page).getByLabel('own words').fill('Teal');
  await button(page, 'Allow').click();
  await expect(replies(page)).toContainText(['"answers":{"0":"Red, Blue, Teal"}']);
});

test('a half-filled form is kept, until its credential ends @desktop', async ({ acpd, page }) => {
  const session = await acpd.newSession();
  const key = { type: 'string', title: 'API key', _meta: { codex: { isSecret: true } } };
  await acpd.begin(
    session,
    script(`post ${form({ note: { type: 'string', title: 'Note' }, key })}`, 'post ask', 'collect'),
  );
  await page.goto(await acpd.link(session, await acpd.tokenFor('ada', 'approver')));
  const note = card(page).getByLabel('Note');
  await note.fill('half-way');
  await page.getByLabel('API key').fill('hunter2');
  await button(page, 'Next request').click();
  await expect(button(page, 'Allow')).toBeVisible();
  await expect(card(page)).toBeFocused();
  await button(page, 'Next request').click();
  await expect(note).toHaveValue('half-way');
  await page.reload();
  await expect(note).toHaveValue('half-way');
  expect(await stored(page)).toContain('half-way');
  expect(await stored(page)).not.toContain('hunter2');

  await acpd.http('DELETE', '/acpd/tokens/ada');
  await expect.poll(() => stored(page)).not.toContain('half-way');
  await page.goto('about:blank');
  await page.goto(await acpd.link(session));
  await expect(note).toHaveValue('');
});
