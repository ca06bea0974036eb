// The files that a turn or a whole session changed, and what can be done with them.
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { DaemonError } from '../api/http.ts';
import type { ChangeList, Committed, FilesRestored, SessionDetails } from '../api/wire.ts';
import { mayOperate } from '../state/account.ts';
import { commentsIn, takeComments } from '../state/comments.ts';
import { link } from '../state/connection.ts';
import type { Conversation } from '../state/conversation.ts';
import { counted, restoredInWords } from '../state/notes.ts';
import { post } from '../state/outbox.ts';
import { messageOf } from '../state/toast.ts';
import { revealed } from './format.ts';
import { IconButton } from './icon.tsx';
import { ReviewFile } from './review-file.tsx';

/** This many files show their lines at once, and this many are listed at first. */
const OPENED_FILES = 8;
const LISTED_FILES = 200;

interface Props {
  conversation: Conversation;
  view: SessionDetails;
  /** The turn to begin with; by default all. */
  turn: number | undefined;
  onClose(): void;
}

/** A step that asks before it changes anything. */
interface Step {
  label: string;
  question: string;
  takesMessage?: 'required' | 'optional';
  run(message: string): Promise<string>;
  /** What to offer after a conflict. */
  forced?: Step;
  /** It is about the files as they were shown, so it cannot be tried again. */
  isOnce?: boolean;
}

const restored = (result: FilesRestored): string =>
  restoredInWords(result) +
  (result.leftOut.length > 0 ? `. Not recorded, so not restored: ${result.leftOut.map(revealed).join(', ')}` : '') +
  (result.kept ? `. Copies of what it replaced are in ${result.kept}` : '');

const committed =
  (verb: string, done: string) =>
  ({ commit, branch }: Committed): string =>
    commit ? `${done} ${branch} as ${commit.slice(0, 12)}` : `There is nothing to ${verb}`;

function withForce(label: string, question: string, run: (force: boolean) => Promise<FilesRestored>): Step {
  const forced = {
    label: `${label} anyway`,
    question: 'Replace these files? Copies of them are kept.',
    run: () => run(true).then(restored),
  };
  return { label, question, run: () => run(false).then(restored), forced };
}

function stepsFor({ conversation, view }: Props, list: ChangeList, turn: number | undefined): Step[] {
  const live = list.turns.filter((it) => it.files > 0 && !it.undone && !it.dropped && it.turn >= (turn ?? 0));
  const [from, { worktree }] = [live[0]?.turn, view.session];
  const which = live.length > 1 ? `turns ${from} to ${live.at(-1)?.turn}` : `turn ${from}`;
  const [{ merge }, unsent] = [list, commentsIn(conversation.key).length];
  const steps: (Step | false | null | undefined)[] = [
    from !== undefined &&
      withForce('Undo', `Take back the changes of ${which}? Later edits by others are kept.`, (force) =>
        conversation.call('_acpd/changes/undo', { turn: from, force }),
      ),
    list.canRedo &&
      withForce('Redo', 'Take back the last undo?', (force) => conversation.call('_acpd/changes/redo', { force })),
    merge && {
      label: 'Commit',
      question: `Commit all changes in the worktree to ${worktree?.branch}?`,
      takesMessage: 'required',
      run: (message) =>
        conversation.call('_acpd/changes/commit', { message }).then(committed('commit', 'Committed to')),
    },
    merge && {
      label: 'Merge',
      question:
        (unsent > 0 ? `You have ${counted(unsent, 'comment')} that the agent has not seen. ` : '') +
        `Merge the changes to ${counted(list.files.length, 'file')} into ${merge.base}${unsent > 0 ? ' anyway' : ''}?`,
      takesMessage: 'optional',
      isOnce: true,
      run: (message) =>
        conversation
          .call('_acpd/changes/merge', { message: message || undefined, reviewed: merge.id })
          .then(committed('merge', 'Merged into')),
    },
  ];
  return steps.filter((step) => !!step);
}

export function Review(props: Props) {
  const { conversation, view, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const [turn, setTurn] = useState(props.turn);
  const [found, setFound] = useState<{ list: ChangeList; turn: number | undefined; at: number }>();
  const [listed, setListed] = useState(LISTED_FILES);
  const [step, setStep] = useState<Step>();
  const [busy, setBusy] = useState(false);
  const [said, say] = useState<{ text: string; isProblem?: boolean }>();
  const isRunning = view.prompts.some(({ running }) => running);
  const isOnline = link.value === 'online';
  // Each turn that changes files, and each undo, adds a row to the conversation.
  const latest = conversation.items.value?.findLast((item) => item.kind === 'changes')?.key;
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useEffect(() => {
    let wanted = true;
    if (isOnline && !busy) {
      conversation.call('_acpd/changes/list', { turn }).then(
        (list) => wanted && setFound({ list, turn, at: performance.now() }),
        (error: unknown) => wanted && say({ text: messageOf(error), isProblem: true }),
      );
    }
    return () => void (wanted = false);
  }, [conversation, turn, latest, isOnline, busy, isRunning]);

  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    if (!step || busy) return;
    const message = new FormData(event.currentTarget as HTMLFormElement).get('message') as string | null;
    setBusy(true);
    void step
      .run(message?.trim() ?? '')
      .then(
        (text) => (say({ text }), setStep(undefined)),
        (error: unknown) => {
          say({ text: messageOf(error), isProblem: true });
          if (step.isOnce || (error instanceof DaemonError && error.code === 'files_conflict')) setStep(step.forced);
        },
      )
      .finally(() => setBusy(false));
  };
  const mayComment = mayOperate() && view.session.state !== 'closed';
  const comments = commentsIn(conversation.key).length;
  const sendComments = (): void => {
    post(view, [{ type: 'text', text: takeComments(conversation.key) }]);
    dialog.current?.close();
  };
  const list = found?.turn === turn ? found?.list : undefined;
  const dropped = list?.turns.findLast((it) => it.dropped);
  return (
    <dialog ref={dialog} class="review" aria-labelledby="review-title" onClose={onClose}>
      <header>
        <h2 id="review-title">Changes</h2>
        <select
          aria-label="Turn"
          value={turn ?? ''}
          onChange={(event) => (setTurn(Number(event.currentTarget.value) || undefined), setStep(undefined))}
        >
          <option value="">{view.session.worktree ? 'All to merge' : 'All turns'}</option>
          {found?.list.turns
            .filter((it) => it.files > 0 && !it.dropped)
            .map((it) => (
              <option value={it.turn}>
                Turn {it.turn} · {counted(it.files, 'file')}
                {it.undone && ' · undone'}
              </option>
            ))}
        </select>
        <IconButton icon="close" label="Close" onClick={() => dialog.current?.close()} />
      </header>
      <div class="review-files" tabindex={0} role="region" aria-label="Changed files" key={found?.at}>
        {list?.merge?.obstacle && <p class="problem">This cannot be merged yet. {revealed(list.merge.obstacle)}</p>}
        {list?.merge && !list.merge.obstacle && list.files.length > 0 && (
          <p class="hint">This is all that a merge brings into {revealed(list.merge.base)}.</p>
        )}
        {list?.files.length === 0 && (
          <p class="hint">{list.merge ? 'There is nothing to merge.' : 'No file is changed.'}</p>
        )}
        {list && isRunning && !turn && <p class="hint">A turn is under way. Its changes show when it ends.</p>}
        {list?.files.slice(0, listed).map((file, index) => (
          <ReviewFile key={file.path} {...{ conversation, file, turn, mayComment }} opens={index < OPENED_FILES} />
        ))}
        {list && list.files.length > listed && (
          <button type="button" class="link" onClick={() => setListed(listed * 5)}>
            Show more ({list.files.length - listed} files left)
          </button>
        )}
        {list?.leftOut.map((path) => (
          <p class="hint">
            {revealed(path)} changed too, but is not recorded: it is too large, unreadable or now ignored.
          </p>
        ))}
        {dropped && !turn && !list?.merge && (
          <p class="hint">The checkpoints up to turn {dropped.turn} were dropped to save room.</p>
        )}
        {mayComment && !!list?.files.length && <p class="hint">Choose a line to comment on it.</p>}
      </div>
      <form class="review-foot" onSubmit={onSubmit}>
        {said && (
          <p class={said.isProblem ? 'problem' : 'hint'} role={said.isProblem ? 'alert' : 'status'}>
            {revealed(said.text)}
          </p>
        )}
        {step && <p>{revealed(step.question)}</p>}
        {step?.takesMessage && (
          <label class="field">
            Commit message
            <input name="message" required={step.takesMessage === 'required'} defaultValue={view.session.title ?? ''} />
          </label>
        )}
        {step ? (
          <div class="buttons" key={step.label}>
            <button type="submit" class="button primary" disabled={busy}>
              {step.label}
            </button>
            <button type="button" class="button" onClick={() => setStep(undefined)}>
              Cancel
            </button>
          </div>
        ) : (
          <div class="buttons">
            {mayComment && comments > 0 && (
              <button type="button" class="button primary" onClick={sendComments}>
                Send {counted(comments, 'comment')}
              </button>
            )}
            {list &&
              mayOperate() &&
              stepsFor(props, list, turn).map((each) => (
                <button
                  type="button"
                  class="button"
                  disabled={isRunning}
                  onClick={() => (say(undefined), setStep(each))}
                >
                  {each.label}…
                </button>
              ))}
            {view.session.worktree && turn && mayOperate() && (
              <button type="button" class="button" onClick={() => setTurn(undefined)}>
                See all to merge
              </button>
            )}
          </div>
        )}
      </form>
    </dialog>
  );
}
