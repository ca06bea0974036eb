import { heldLink } from '../state/home-screen.ts';
import { CopyButton } from './code.tsx';
import { useSubmit } from './dialog.tsx';

/** Where a sign-in link leads in a tab on iOS. */
export function HomeScreen({ url, useHere }: NonNullable<typeof heldLink.value>) {
  const { busy, onSubmit } = useSubmit(useHere);
  return (
    <main class="sign-in">
      <form class="page stack" onSubmit={onSubmit}>
        <img src="icon.svg" alt="" width={48} height={48} />
        <h1>For notifications, use the Home Screen</h1>
        <ol>
          <li>
            Copy your sign-in link. <CopyButton text={url} label="Copy link" />
          </li>
          <li>Tap Share, then Add to Home Screen.</li>
          <li>Open acpd from there, and paste the link.</li>
        </ol>
        <button type="submit" class="button" disabled={busy}>
          Sign in here, without notifications
        </button>
      </form>
    </main>
  );
}
