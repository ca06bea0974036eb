import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { NAMED_HOST } from './relay.ts';

const onPath = (process.env.PATH ?? '').split(delimiter).map((directory) => join(directory, 'chromium'));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
if (!executablePath) throw new Error('Put chromium on PATH, or set CHROMIUM to a browser.');

/** The address bar's pages cost more than a test does. Naming any feature replaces Playwright's list, hence the rest. */
const UNWANTED = [
  ['WebUIOmniboxPopup', 'WebUIOmniboxAimPopup', 'PreloadTopChromeWebUI', 'SpareRendererForSitePerProcess'],
  ['HttpsUpgrades', 'MediaRouter', 'OptimizationHints', 'PaintHolding', 'Translate'],
].flat();

export const LAUNCH = {
  executablePath,
  // No other name resolves, so nothing that a test shows can leave the machine.
  args: [
    `--host-resolver-rules=MAP ${NAMED_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
    '--no-proxy-server',
    '--disable-gpu',
    `--disable-features=${UNWANTED.join(',')}`,
  ],
};

export const SIZES = {
  phone: { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true },
  desktop: { viewport: { width: 1280, height: 800 }, isMobile: false, hasTouch: false },
};
