import { defineConfig } from '@playwright/test';
import { ENGINES } from './driver.ts';

export default defineConfig({
  testMatch: 'flows.ts',
  outputDir: '../../test-results/webdriver',
  forbidOnly: true,
  // WebKit's window needs the display's focus to itself.
  workers: 1,
  reporter: 'list',
  // Only so that a hang ends: nothing here is timed.
  timeout: 120_000,
  expect: { timeout: 60_000 },
  projects: Object.keys(ENGINES).map((name) => ({ name })),
});
