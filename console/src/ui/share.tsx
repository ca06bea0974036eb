// Makes, lists and revokes the links that share a session.
import { useCallback, useEffect, useState } from 'preact/hooks';
import { daemonNow } from '../api/http.ts';
import type { NewShare, Role, Share as Link, ShareList } from '../api/wire.ts';
import { link as connection } from '../state/connection.ts';
import type { Conversation } from '../state/conversation.ts';
import { CopyButton } from './code.tsx';
import { Dialog } from './dialog.tsx';
import { age, revealed } from './format.ts';
import { useProblem, useSteady } from './hooks.ts';
import { Words } from './words.tsx';

const HOUR_MS = 3_600_000;
const LIVES = { '1 hour': HOUR_MS, '1 day': 24 * HOUR_MS, '7 days': 7 * 24 * HOUR_MS, '30 days': 30 * 24 * HOUR_MS };
const RIGHTS = new Map<Role, string>([
  ['viewer', 'Only watch'],
  ['approver', 'Also approve'],
]);

const isLoopback = (url: string): boolean => /^(?:localhost|127\.[\d.]+|\[::1\])$/.test(new URL(url).hostname);

/** A daemon without a public address does not know the one by which this browser reached it. */
const addressOf = ({ url }: NewShare): string =>
  isLoopback(url) ? new URL(new URL(url).hash, location.href).href : url;

function factsOf({ role, sharedBy, lastUsedAt, expiresAt }: Link): string {
  const until = new Date(expiresAt).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
  const used = lastUsedAt && `last use: ${age(lastUsedAt, daemonNow())}`;
  return [role, sharedBy && `from ${sharedBy}`, `until ${until}`, used].filter(Boolean).join(' · ');
}

function NewLink({ url }: { url: string }) {
  return (
    <div>
      <div class="new-link field">
        <input aria-label="Link" readOnly value={url} onFocus={(event) => event.currentTarget.select()} />
        <CopyButton text={url} label="Copy link" />
      </div>
      <p class="hint" role="status">
        Copy it now: it is shown only once.
        {isLoopback(url) && ' Only this machine can open it, until the daemon has a --public-url.'}
      </p>
    </div>
  );
}

interface Props {
  conversation: Conversation;
  view: { session: { readers: number } };
  onClose(): void;
}

export function Share({ conversation, view, onClose }: Props) {
  const [list, setList] = useState<ShareList>();
  const [role, setRole] = useState<Role>('viewer');
  const [expiresInMs, setLife] = useState(LIVES['1 day']);
  const [made, setMade] = useState<NewShare>();
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useProblem();

  const readList = useCallback(
    () => conversation.call('_acpd/share/list').then(setList, setProblem),
    [conversation, setProblem],
  );
  const online = connection.value === 'online';
  // A guest who comes has opened a link.
  useEffect(() => void readList(), [readList, view.session.readers, online]);
  const change = (work: Promise<unknown>): void => {
    setBusy(true);
    setProblem();
    void work
      .catch(setProblem)
      .then(readList)
      .finally(() => setBusy(false));
  };
  const create = (): void => change(conversation.call('_acpd/share/create', { role, expiresInMs }).then(setMade));
  const revoke = ({ shareId }: Link): void => change(conversation.call('_acpd/share/revoke', { shareId }));
  const steady = useSteady(list?.shares.map(({ shareId }) => shareId).join() ?? '');
  const isUnused = list?.shares.some((link) => link.shareId === made?.share.shareId && link.device === null);

  return (
    <Dialog title="Share session" onClose={onClose}>
      <p class="hint">
        A link shows all of this session, and nothing else, in the first browser that opens it. Signing out here ends
        the links that you made here.
      </p>
      <div class="share-terms">
        <label class="field">
          They may
          <select value={role} onChange={(event) => setRole(event.currentTarget.value as Role)}>
            {(list?.roles ?? [role]).map((each) => (
              <option value={each}>{RIGHTS.get(each)}</option>
            ))}
          </select>
        </label>
        <label class="field">
          For
          <select value={expiresInMs} onChange={(event) => setLife(Number(event.currentTarget.value))}>
            {Object.entries(LIVES).map(([label, ms]) => (
              <option value={ms}>{label}</option>
            ))}
          </select>
        </label>
      </div>
      {role === 'approver' && <p class="hint">They can then let the agent run whatever it asks to run.</p>}
      <button type="button" class="button primary" disabled={busy || !list} {...steady(create)}>
        Create link
      </button>
      {made && isUnused && <NewLink url={addressOf(made)} />}
      {problem && (
        <p class="problem" role="alert">
          <Words text={problem} />
        </p>
      )}
      {!!list?.shares.length && (
        <ul class="links" aria-label="Links">
          {list.shares.toReversed().map((link) => (
            <li key={link.shareId}>
              <div>
                {link.device === null ? 'Not opened yet' : `${revealed(link.device)} · ${link.name}`}
                <small>{factsOf(link)}</small>
              </div>
              <button type="button" class="button" disabled={busy} {...steady(() => revoke(link))}>
                Revoke
              </button>
            </li>
          ))}
        </ul>
      )}
    </Dialog>
  );
}
