import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../state/toast.ts';

/** A form's submit handler, with whether it is running and why it last failed. */
export function useSubmit(work: (data: FormData) => Promise<unknown>) {
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState('');
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setProblem('');
    work(new FormData(event.currentTarget as HTMLFormElement))
      .catch((error: unknown) => setProblem(messageOf(error)))
      .finally(() => setBusy(false));
  };
  const failure = problem && (
    <p class="problem" role="alert">
      {problem}
    </p>
  );
  return { busy, failure, onSubmit };
}

interface Props {
  title: string;
  children: ComponentChildren;
  /** What its main button does. The dialog closes when that has worked. */
  action?: { label: string; danger?: boolean; run(data: FormData): Promise<unknown> };
  onClose(): void;
}

export function Dialog({ title, children, action, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const close = (): void => dialog.current?.close();
  const { busy, failure, onSubmit } = useSubmit(async (data) => action?.run(data).then(close));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" closedby="any" onClose={onClose}>
      <form class="stack" onSubmit={onSubmit}>
        <h2 id="dialog-title">{title}</h2>
        {children}
        {failure}
        <div class="buttons">
          <button type="button" class="button" onClick={close}>
            {action ? 'Cancel' : 'Done'}
          </button>
          {action && (
            <button type="submit" class={`button ${action.danger ? 'danger' : 'primary'}`} disabled={busy}>
              {action.label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
