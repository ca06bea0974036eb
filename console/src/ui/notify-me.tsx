import { askPermission, permission } from '../state/alerts.ts';
import { Icon } from './icon.tsx';

/** Shown until the browser has been asked. */
export function NotifyMe() {
  if (permission.value !== 'default') return null;
  return (
    <button type="button" class="link" onClick={() => void askPermission()}>
      <Icon name="bell" /> Notify me
    </button>
  );
}
