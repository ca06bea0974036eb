import { useState } from 'preact/hooks';
import { askPermission, permission } from '../state/alerts.ts';
import { needsHomeScreen } from '../state/home-screen.ts';
import { choosePush, pushChoice, pushKey } from '../state/push.ts';
import { Dialog } from './dialog.tsx';
import { Icon } from './icon.tsx';

async function save(data: FormData): Promise<void> {
  if (!data.has('on')) return choosePush(undefined);
  // Safari asks only as the direct result of a tap.
  await askPermission();
  if (permission.value !== 'granted') throw new Error('Allow notifications for this site in the browser’s settings.');
  await choosePush({ details: data.has('details') });
}

function Choices({ onClose }: { onClose(): void }) {
  if (needsHomeScreen) {
    return (
      <Dialog title="Notifications" onClose={onClose}>
        <p>This device notifies only from the Home Screen. Open a new sign-in link here, and follow its steps.</p>
      </Dialog>
    );
  }
  return (
    <Dialog title="Notifications" action={{ label: 'Save', run: save }} onClose={onClose}>
      <label class="choice">
        <input type="checkbox" name="on" defaultChecked /> Notify this device when a request waits, or a turn ends
        unwatched
      </label>
      <label class="choice">
        <input type="checkbox" name="details" defaultChecked={!!pushChoice.value?.details} /> Include the session’s
        title and what is asked
      </label>
      <p class="hint">These can quote the conversation, and may show on a locked screen.</p>
    </Dialog>
  );
}

/** Without Web Push there is nothing to choose, so it is shown only until the browser has been asked. */
export function NotifyMe() {
  const [open, setOpen] = useState(false);
  const hasChoices = needsHomeScreen || pushKey.value !== null;
  if (!hasChoices && permission.value !== 'default') return null;
  return (
    <>
      <button type="button" class="link" onClick={() => (hasChoices ? setOpen(true) : void askPermission())}>
        <Icon name="bell" /> {pushChoice.value ? 'Notifications' : 'Notify me'}
      </button>
      {open && <Choices onClose={() => setOpen(false)} />}
    </>
  );
}
