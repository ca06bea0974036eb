import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useProblem } from './hooks.ts';
import { Words } from './words.tsx';

/** A form's submit handler, with whether it is running and why it last failed. */
export function useSubmit(work: (data: FormData) => Promise<unknown>) {
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useProblem();
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setProblem();
    work(new FormData(event.currentTarget as HTMLFormElement))
      .catch(setProblem)
      .finally(() => setBusy(false));
  };
  const failure = problem && (
    <p class="problem" role="alert">
      <Words text={problem} />
    </p>
  );
  return { busy, failure, onSubmit };
}

interface Props {
  title: string;
  children: ComponentChildren;
  /** What its main button does. The dialog closes when that has worked. `wanted` says whether it is still open. */
  action?: { label: string; danger?: boolean; run(data: FormData, wanted: () => boolean): Promise<unknown> };
  onClose(): void;
}

export function Dialog({ title, children, action, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const close = (): void => dialog.current?.close();
  const { busy, failure, onSubmit } = useSubmit(async (data) =>
    action?.run(data, () => !!dialog.current?.open).then(close),
  );
  useLayoutEffect(() => {
    dialog.current?.showModal();
    // Otherwise what is typed goes in front of the field's text.
    if (document.activeElement instanceof HTMLInputElement) document.activeElement.select();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" closedby="any" onClose={onClose}>
      <form class="stack" onSubmit={onSubmit}>
        <h2 id="dialog-title">{title}</h2>
        {children}
        {failure}
        <div class="buttons dialog-foot">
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
