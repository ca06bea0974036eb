import { defineConfig } from '@playwright/test';
import { LAUNCH, SIZES } from './test/support/browser.ts';

export default defineConfig({
  testDir: 'test',
  fullyParallel: true,
  forbidOnly: true,
  workers: 2,
  reporter: 'list',
  // Only so that a hang ends: nothing here is timed.
  timeout: 120_000,
  expect: { timeout: 60_000 },
  use: { launchOptions: LAUNCH, screenshot: 'only-on-failure' },
  projects: [
    { name: 'phone', use: SIZES.phone, grepInvert: /@desktop/ },
    { name: 'desktop', use: SIZES.desktop, grepInvert: /@phone/ },
  ],
});
