import { defineConfig } from '@playwright/test';
import { LAUNCH, SIZES } from '../support/browser.ts';

export default defineConfig({
  testMatch: ['three.ts', 'push.ts'],
  workers: 1,
  outputDir: '../../test-results',
  forbidOnly: true,
  reporter: 'list',
  // Only so that a hang ends: nothing here is timed.
  timeout: 300_000,
  expect: { timeout: 90_000 },
  use: { ...SIZES.phone, launchOptions: LAUNCH, screenshot: 'only-on-failure' },
});
