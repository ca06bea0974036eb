// iOS gives Web Push only to a console on the Home Screen. That has a storage of its own, and links never open in it.
import { signal } from '@preact/signals';

const { standalone } = navigator as { standalone?: boolean };

export const isOnHomeScreen = standalone === true;
export const needsHomeScreen = standalone === false && location.protocol === 'https:' && !('PushManager' in window);

/** A sign-in link that is left unused until the person has chosen where to use it. */
export const heldLink = signal<{ url: string; useHere(): Promise<void> } | undefined>(undefined);
