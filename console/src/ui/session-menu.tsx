// What can be done with a session as a whole.
import { Fragment } from 'preact';
import { rootOf } from '../api/address.ts';
import { http } from '../api/http.ts';
import type { Usage } from '../api/acp.ts';
import type { DeletionMeta, SessionDetails, Summary } from '../api/wire.ts';
import { isGuest, mayOperate, openKey, signOut } from '../state/account.ts';
import type { Conversation } from '../state/conversation.ts';
import { shortId, titleOf } from '../state/sessions.ts';
import { isPrimary, settingsOf } from '../state/settings.ts';
import { CopyButton } from './code.tsx';
import { complain } from '../state/toast.ts';
import { Dialog } from './dialog.tsx';
import { Fork, HandOver, Origin, otherAgents } from './fork.tsx';
import { IconButton } from './icon.tsx';
import { Picker } from './picker.tsx';
import { Share } from './share.tsx';

const FORMATS = { html: 'Web page', md: 'Markdown', json: 'JSON', jsonl: 'JSON Lines' };
const DOWNLOAD_MS = 60_000;

export interface SessionProps {
  conversation: Conversation;
  view: SessionDetails;
}

export type DialogProps = SessionProps & { onClose(): void };

/** Everyone who is attached, as `ada`, or `ada (2)` for two of her clients. */
export function watchers({ participants }: Summary): string[] {
  const names = participants.map(({ label }) => label);
  return [...new Set(names)].toSorted().map((name) => {
    const count = names.filter((other) => other === name).length;
    return count > 1 ? `${name} (${count})` : name;
  });
}

export const percentOf = ({ used, size }: Usage): string => `${Math.round((100 * used) / (size || 1))}%`;

export function costOf({ cost }: Usage): string {
  if (!cost?.amount) return '';
  const amount = Math.max(0.01, cost.amount).toFixed(2);
  return (cost.amount < 0.01 ? '<' : '') + (cost.currency === 'USD' ? `$${amount}` : `${amount} ${cost.currency}`);
}

function Details({ conversation, view, onClose }: DialogProps) {
  const { session } = view;
  const usage = conversation.usage.value;
  const settings = settingsOf(view).filter((setting) => !(mayOperate() && isPrimary(setting)));
  const facts = {
    Host: session.host,
    Agent: session.agent,
    Directory: session.cwd,
    Started: [new Date(session.createdAt).toLocaleString(), session.owner].filter(Boolean).join(' by '),
    'Forked from': session.forkedFrom && <Origin sessionId={session.forkedFrom} host={session.host} />,
    Watching: watchers(session).join(', '),
    Context: usage && `${usage.used.toLocaleString()} of ${usage.size.toLocaleString()} tokens`,
    Cost: usage && costOf(usage),
  };
  return (
    <Dialog title={titleOf(session)} onClose={onClose}>
      <dl>
        {Object.entries(facts)
          .filter(([, value]) => value)
          .map(([name, value]) => (
            <Fragment key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </Fragment>
          ))}
        <dt>Id</dt>
        <dd class="id">
          {session.sessionId} <CopyButton text={session.sessionId} label="Copy id" />
        </dd>
        {settings.map((setting) => (
          <Fragment key={setting.id}>
            <dt>{setting.label}</dt>
            <dd>
              {mayOperate() && session.state !== 'closed' ? (
                <Picker conversation={conversation} setting={setting} />
              ) : (
                (setting.values.find(({ value }) => value === setting.current)?.name ?? setting.current)
              )}
            </dd>
          </Fragment>
        ))}
      </dl>
    </Dialog>
  );
}

function Rename({ conversation, view, onClose }: DialogProps) {
  const run = (data: FormData) => conversation.command('session/set_title', { title: data.get('title') });
  return (
    <Dialog title="Rename session" action={{ label: 'Rename', run }} onClose={onClose}>
      <label class="field">
        Title
        <input name="title" required autocomplete="off" defaultValue={view.session.title ?? ''} />
      </label>
    </Dialog>
  );
}

function Export({ conversation, view, onClose }: DialogProps) {
  const run = async (data: FormData): Promise<void> => {
    const format = data.get('format') as string;
    const response = await http(
      `${rootOf(view.session.host)}session/${encodeURIComponent(conversation.id)}/export?format=${format}`,
    );
    // With a neutral type, the file can only be saved, and never opens as a page of this origin.
    const href = URL.createObjectURL(new Blob([await response.blob()], { type: 'application/octet-stream' }));
    Object.assign(document.createElement('a'), { href, download: `${titleOf(view.session)}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
  };
  return (
    <Dialog title="Export session" action={{ label: 'Download', run }} onClose={onClose}>
      <fieldset>
        <legend class="sr-only">Format</legend>
        {Object.entries(FORMATS).map(([format, label], n) => (
          <label class="choice">
            <input type="radio" name="format" value={format} defaultChecked={n === 0} /> {label}
          </label>
        ))}
      </fieldset>
    </Dialog>
  );
}

function Close({ conversation, onClose }: DialogProps) {
  const action = { label: 'Close', run: () => conversation.command('_acpd/session/end') };
  return (
    <Dialog title="Close session" action={action} onClose={onClose}>
      <p>This stops its work, for everyone. Its history stays, and it can be opened again.</p>
    </Dialog>
  );
}

function Delete({ conversation, view: { session }, onClose }: DialogProps) {
  const run = async (): Promise<void> => {
    const result = (await conversation.call('session/delete')) as { _meta?: { acpd?: DeletionMeta } };
    const kept = result._meta?.acpd?.kept.map(({ path, why }) => `${path} stays, since ${why}.`);
    if (kept) complain(kept.join(' '));
    if (openKey.value === conversation.key) location.hash = '';
  };
  return (
    <Dialog title="Delete session" action={{ label: 'Delete', danger: true, run }} onClose={onClose}>
      <p>
        <strong>{titleOf(session)}</strong>
        <br />
        <small>
          {[session.host, session.cwd, new Date(session.createdAt).toLocaleString(), shortId(session)]
            .filter(Boolean)
            .join(' · ')}
        </small>
      </p>
      <p>This removes the session and its history, for everyone. It cannot be undone.</p>
    </Dialog>
  );
}

function Leave({ onClose }: DialogProps) {
  return (
    <Dialog title="Leave session" action={{ label: 'Leave', danger: true, run: signOut }} onClose={onClose}>
      <p>This signs this browser out of the session. To come back, you will need a new link.</p>
    </Dialog>
  );
}

export const DIALOGS = { Details, Share, Rename, Fork, 'Hand over': HandOver, Export, Close, Delete, Leave };
export type DialogName = keyof typeof DIALOGS;

export function SessionMenu({ session, onPick }: { session: Summary; onPick(name: DialogName): void }) {
  const open = session.state !== 'closed';
  const forks: DialogName[] = otherAgents(session).length > 0 ? ['Fork', 'Hand over'] : ['Fork'];
  const operator: DialogName[] = open
    ? ['Share', 'Rename', ...forks, 'Export', 'Close', 'Delete']
    : ['Share', 'Export', 'Delete'];
  const watcher: DialogName[] = isGuest() ? ['Export', 'Leave'] : ['Export'];
  const names: DialogName[] = ['Details', ...(mayOperate() ? operator : watcher)];
  return (
    <>
      <IconButton icon="more" label="Session menu" popovertarget="session-menu" />
      <div id="session-menu" class="menu" popover="auto">
        {names.map((name) => (
          <button
            type="button"
            key={name}
            popovertarget="session-menu"
            popovertargetaction="hide"
            onClick={() => onPick(name)}
          >
            {name}
          </button>
        ))}
      </div>
    </>
  );
}
