// The scrolling conversation. It stays at the end while the reader does, and pages backwards near the top.
import { useCallback, useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Plan } from '../api/acp.ts';
import { keyOf } from '../api/address.ts';
import type { SessionDetails } from '../api/wire.ts';
import { mayOperate, mayReview } from '../state/account.ts';
import { link } from '../state/connection.ts';
import type { Conversation } from '../state/conversation.ts';
import { found, isOpen } from '../state/hits.ts';
import { outbox } from '../state/outbox.ts';
import { reviewing } from '../state/reviewing.ts';
import type { Item } from '../state/transcript.ts';
import { isAtWork, limitOf } from '../state/turns.ts';
import { Anchor } from './anchor.ts';
import { CopyButton } from './code.tsx';
import { Content, Fold, Guarded } from './content.tsx';
import { baseName } from './format.ts';
import { Icon, IconButton } from './icon.tsx';
import { AfterLimit, limitInWords } from './limit.tsx';
import { Markdown, PlainText } from './markdown.tsx';
import { spot } from './spot.ts';
import { StatusIcon, ToolRow } from './tool.tsx';
import { SendAgain, UnsentPrompts, Working } from './turn.tsx';
import { Words } from './words.tsx';

const NEAR_END_PX = 48;
const NEAR_TOP_PX = 400;

const isNearEnd = (box: Element): boolean => box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;

function PlanCard({ plan: { entries = [], content } }: { plan: Plan }) {
  const done = entries.filter((entry) => entry.status === 'completed').length;
  return (
    <div class="plan">
      <div class="plan-head">Plan {entries.length > 0 && <span>{`${done} of ${entries.length}`}</span>}</div>
      {content && <Markdown text={content} />}
      <ol>
        {entries.map((entry) => (
          <li class={entry.status}>
            <StatusIcon status={entry.status} /> <span>{entry.content}</span>
          </li>
        ))}
      </ol>
    </div>
  );
}

function ItemView({ item, cwd }: { item: Item; cwd: string }) {
  switch (item.kind) {
    case 'prompt':
      return (
        <article class="prompt">
          <div class={item.name ? 'byline' : 'sr-only'}>{item.name ?? 'Prompt'}</div>
          <div class="bubble">
            {item.blocks.map((block) => (
              <Content block={block} />
            ))}
          </div>
          {item.steered && <div class="byline">Sent into the turn</div>}
        </article>
      );
    case 'message':
    case 'thought': {
      if (item.text.trim() === '') return null;
      const body = () => (item.plain ? <PlainText text={item.text} /> : <Markdown text={item.text} />);
      if (item.kind === 'message' && !item.subagent) {
        return (
          <article class="message">
            {body()}
            <CopyButton text={item.text} label="Copy message" />
          </article>
        );
      }
      const summary = (
        <>
          <Icon name="thought" />
          <span class="fold-title">{item.kind === 'thought' ? 'Thoughts' : 'Subagent’s reply'}</span>
        </>
      );
      return (
        <Fold class="thought" summary={summary}>
          {body}
        </Fold>
      );
    }
    case 'tool':
      return <ToolRow tool={item} cwd={cwd} />;
    case 'plan':
      return <PlanCard plan={item.plan} />;
    case 'media':
      return <Content block={item.block} />;
    case 'note':
      return <p class={`note ${item.tone}`}>{item.tone === 'quiet' ? item.text : <Words text={item.text} />}</p>;
    case 'failure':
      return (
        <p class="note error">
          {item.limit && <strong class="limit">{limitInWords(item.limit)}</strong>}
          <Words text={item.text} />
        </p>
      );
    case 'changes':
      return item.turn && mayReview() ? (
        <button type="button" class="button" onClick={() => (reviewing.value = { turn: item.turn })}>
          {item.text}
        </button>
      ) : (
        <p class="note quiet">{item.text}</p>
      );
    case 'recap':
      return (
        <Fold class="thought" summary={<span class="fold-title">Recap sent to the agent</span>}>
          {() => <PlainText text={item.text} />}
        </Fold>
      );
    case 'skipped':
      return (
        <article class="prompt skipped">
          <div class="bubble">
            <PlainText text={item.text || 'A queued message'} />
          </div>
          <div class="byline">Not run</div>
        </article>
      );
  }
}

function Row({ item, cwd, marks }: { item: Item; cwd: string; marks: string }) {
  return useMemo(
    () => (
      <div class={`row row-${item.kind}${item.subagent ? ' nested' : ''}${marks}`}>
        <Guarded>
          <ItemView item={item} cwd={cwd} />
        </Guarded>
      </div>
    ),
    [item, cwd, marks],
  );
}

interface Props {
  conversation: Conversation;
  view: SessionDetails;
  onHandOver(): void;
}

export function Timeline({ conversation, view, onHandOver }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const lastTop = useRef(0);
  const unfolding = useRef(false);
  const items = conversation.items.value ?? [];
  const unsent = outbox.value.filter((prompt) => keyOf(prompt) === conversation.key);
  const following = conversation.following.value;
  const { session } = view;

  const earlier = conversation.earlier.value;
  const [sought, readLater] = [conversation.sought.value, conversation.readLater.value];
  const marksOf = ({ key }: Item): string => (key !== sought?.key ? '' : sought.isMarked ? ' sought found' : ' sought');
  const online = link.value === 'online';
  const last = items.findLast((item) => item.kind !== 'skipped');
  const idle = !isAtWork(session) && unsent.length === 0 && session.state !== 'closed';
  const limit = limitOf(session);

  const [anchor] = useState(() => new Anchor());
  /** Stays at the end, or else with what is being read. */
  const keepPlace = useCallback((): void => {
    const box = scroller.current;
    if (!box) return;
    // The reader may have scrolled up since the last event said so.
    if (box.scrollTop < lastTop.current && !isNearEnd(box)) conversation.follow(false);
    // The end can also come up to the reader, who then has nowhere to scroll.
    if (isNearEnd(box) && !unfolding.current && !conversation.readLater.peek()) conversation.follow(true);
    if (conversation.following.peek()) {
      anchor.release();
      box.scrollTop = box.scrollHeight;
    } else anchor.hold(box);
    lastTop.current = box.scrollTop;
    if (box.scrollTop < NEAR_TOP_PX) void conversation.readEarlier();
  }, [conversation, anchor]);
  const onScroll = (): void => {
    const box = scroller.current;
    if (!box) return;
    // Only the reader moves it up. Content that grows leaves the end behind without that.
    if (isNearEnd(box) && !readLater) conversation.follow(true);
    else if (box.scrollTop < lastTop.current) conversation.follow(false);
    if (!conversation.following.peek()) anchor.hold(box);
    lastTop.current = box.scrollTop;
    if (box.scrollTop < NEAR_TOP_PX) void conversation.readEarlier();
  };

  useLayoutEffect(() => {
    const [row, hit] = [scroller.current?.querySelector('.sought'), found.peek()?.hits.find(isOpen)];
    const words = row && hit && sought?.isMarked ? spot(row, hit) : undefined;
    if (words) words.scrollIntoView({ block: 'center' });
    else row?.scrollIntoView({ block: sought?.isMarked ? 'start' : 'end' });
    anchor.release();
  }, [sought, anchor]);
  // After every change, since a row or a card that goes moves the view up just as a reader would.
  useLayoutEffect(keepPlace);
  useEffect(() => {
    const observer = new ResizeObserver(keepPlace);
    for (const box of [scroller.current, scroller.current?.firstElementChild]) if (box) observer.observe(box);
    return () => observer.disconnect();
  }, [keepPlace]);

  // What the reader unfolds should open downwards, and not be pushed off the top.
  const onClick = ({ target }: MouseEvent): void => {
    if (!(target as Element).closest('[aria-expanded="false"]')) return;
    unfolding.current = true;
    conversation.follow(false);
    requestAnimationFrame(() => {
      unfolding.current = false;
      onScroll();
    });
  };

  return (
    <div class="timeline">
      <div
        class="scroller"
        ref={scroller}
        role="log"
        aria-label="Conversation"
        aria-live="off"
        tabindex={0}
        onScroll={onScroll}
        onClickCapture={onClick}
      >
        <div class="column">
          {earlier > 0 && (
            <button type="button" class="link earlier" onClick={() => void conversation.readEarlier()}>
              Show earlier
            </button>
          )}
          {items.map((item) => (
            <Row key={item.key} item={item} cwd={session.cwd} marks={marksOf(item)} />
          ))}
          {readLater && (
            <button type="button" class="link earlier later" onClick={readLater}>
              Show later
            </button>
          )}
          {items.length + unsent.length === 0 && earlier === 0 && (
            <p class="blank">
              {session.agent} is ready in <strong>{baseName(session.cwd)}</strong>.
            </p>
          )}
          {limit && mayOperate() && <AfterLimit view={view} onHandOver={onHandOver} />}
          {last?.kind === 'failure' && !last.limit?.resetsAt && idle && mayOperate() && (
            <SendAgain key={last.promptId} conversation={conversation} view={view} promptId={last.promptId} />
          )}
          {session.state === 'running' && online && <Working conversation={conversation} />}
          {unsent.length > 0 && <UnsentPrompts prompts={unsent} view={view} />}
        </div>
      </div>
      {!following && (
        <IconButton class="jump" icon="down" label="Go to the end" onClick={() => conversation.follow(true)} />
      )}
    </div>
  );
}
