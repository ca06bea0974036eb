import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import type { Address } from '../api/address.ts';
import { isGuest, mayOperate, mayReview, roleOn } from '../state/account.ts';
import { Conversation } from '../state/conversation.ts';
import { editIn } from '../state/edits.ts';
import { placeIn } from '../state/place.ts';
import { reviewing } from '../state/reviewing.ts';
import { route } from '../state/route.ts';
import { known, placeOf, projectOf, titleOf } from '../state/sessions.ts';
import { complainUnlessOffline } from '../state/toast.ts';
import { Composer } from './composer.tsx';
import { Origin } from './fork.tsx';
import { useFocusFallback } from './hooks.ts';
import { absenceOf, HostTag } from './host.tsx';
import { Icon, IconButton } from './icon.tsx';
import { NotifyMe } from './notify-me.tsx';
import { Queue } from './queue.tsx';
import { Requests } from './request.tsx';
import { Review } from './review.tsx';
import { confinementOf, RefusedHost } from './sandbox.tsx';
import {
  costOf,
  type DialogName,
  DIALOGS,
  percentOf,
  SessionMenu,
  type SessionProps,
  watchers,
} from './session-menu.tsx';
import { Timeline } from './timeline.tsx';
import { TopBar } from './top-bar.tsx';
import { Words } from './words.tsx';

function Foot({ conversation, view }: SessionProps) {
  if (view.session.state === 'closed') {
    return (
      <p class="foot-note">
        This session is closed.
        {mayOperate() && (
          <button type="button" class="button" onClick={() => conversation.attach('reopen')}>
            Reopen
          </button>
        )}
      </p>
    );
  }
  if (mayOperate()) return <Composer conversation={conversation} view={view} />;
  return (
    <p class="foot-note">
      You are watching as {roleOn() === 'approver' ? 'an approver' : 'a viewer'}.{isGuest() && <NotifyMe />}
    </p>
  );
}

export function Session({ sessionId, host }: Address) {
  const conversation = useMemo(() => new Conversation({ sessionId, host }), [sessionId, host]);
  useLayoutEffect(() => conversation.open(), [conversation]);
  const linked = route.value.get('request') ?? undefined;
  useLayoutEffect(() => void (conversation.pickedRequest.value = linked), [conversation, linked]);
  const [dialog, setDialog] = useState<DialogName>();
  const view = conversation.view.value;
  const failure = conversation.failure.value;
  const [isOpen, address] = [!!view, route.value];
  useLayoutEffect(() => {
    const place = placeIn(address);
    if (isOpen && place) conversation.show(place).catch(complainUnlessOffline);
  }, [conversation, isOpen, address]);
  // The list hears of titles and watchers first.
  const session = known.value?.get(conversation.key) ?? view?.session;
  const inDock = [view?.requests.map(({ requestId }) => requestId), view?.prompts.map(({ promptId }) => promptId)];
  useFocusFallback(dialog ?? '', '.top-bar > [popovertarget]');
  useFocusFallback([...inDock, editIn(conversation.key)?.promptId].join(), '.scroller');

  if (failure || !view || !session) {
    return (
      <>
        <TopBar title={session ? titleOf(session) : 'Session'} subtitle={host && <HostTag host={host} />} />
        <p class={failure ? 'blank' : 'blank late'} role={failure ? 'alert' : 'status'}>
          <Words
            text={failure || (absenceOf(host) ? 'This session opens as soon as its host is connected.' : 'Opening…')}
          />
        </p>
      </>
    );
  }
  const usage = conversation.usage.value;
  const facts = [
    session.agent,
    confinementOf(session),
    placeOf(projectOf(session), host),
    session.worktree?.branch,
    usage && `${percentOf(usage)} context`,
    usage && costOf(usage),
  ];
  const watching = `Watching: ${watchers(session).join(', ')}`;
  const hasChanges = !!session.worktree || !!conversation.items.value?.some(({ kind }) => kind === 'changes');
  const Shown = dialog && DIALOGS[dialog];
  return (
    <>
      <TopBar
        title={titleOf(session)}
        subtitle={
          <>
            <HostTag host={host} />
            {facts.filter(Boolean).join(' · ')}
          </>
        }
      >
        {session.readers > 1 && (
          <button type="button" class="watchers" title={watching} onClick={() => setDialog('Details')}>
            <Icon name="eye" label={watching} /> <span aria-hidden="true">{session.readers}</span>
          </button>
        )}
        {hasChanges && mayReview() && <IconButton icon="file" label="Changes" onClick={() => (reviewing.value = {})} />}
        <SessionMenu session={view.session} onPick={setDialog} />
      </TopBar>
      {session.forkedFrom && (
        <p class="origin hint">
          Forked from <Origin sessionId={session.forkedFrom} host={host} />
        </p>
      )}
      <Timeline conversation={conversation} view={view} onHandOver={() => setDialog('Hand over')} />
      <div class="dock column">
        <Requests conversation={conversation} view={view} />
        <RefusedHost session={session} />
        <Queue conversation={conversation} view={view} />
        <Foot conversation={conversation} view={view} />
      </div>
      {reviewing.value && (
        <Review {...{ conversation, view }} turn={reviewing.value.turn} onClose={() => (reviewing.value = undefined)} />
      )}
      {Shown && <Shown conversation={conversation} view={{ ...view, session }} onClose={() => setDialog(undefined)} />}
    </>
  );
}
