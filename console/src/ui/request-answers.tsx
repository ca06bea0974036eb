// The foot of a request's card: the buttons, or who decides, and the votes so far. The daemon says which.
import { useState } from 'preact/hooks';
import type { OpenRequest } from '../api/wire.ts';
import type { Answers } from './form.tsx';
import { revealed } from './format.ts';

export interface Answer {
  id: string;
  label: string;
  /** The usual way to agree, which sends the form if there is one, and the usual way to refuse. Both stay in view. */
  role?: 'agree' | 'refuse';
  result(form?: Answers): object;
}

interface Props {
  request: OpenRequest;
  answers: Answer[];
  hasForm: boolean;
  disabled: boolean;
  problem: string;
  onAnswer(answer: Answer): void;
  /** Begins a message that goes with a rejection, if this person may send one. */
  onExplain?(): void;
}

function tallyOf({ voting, standing }: OpenRequest, answers: Answer[]): string {
  const labelOf = (id: string): string => answers.find((answer) => answer.id === id)?.label ?? id;
  const tally = voting?.tally ?? [];
  const counts = tally.map(({ optionId, voters }, n) => {
    const differs = tally.findIndex((other) => other.optionId === optionId) < n;
    const label = labelOf(optionId) + (differs ? ', with other values' : '');
    return `${label}: ${voters.length} of ${standing?.quorum} (${voters.join(', ')})`;
  });
  const own = tally.flatMap(({ isOwn, optionId }) => (isOwn ? `You chose “${labelOf(optionId)}”` : []));
  return [...counts, ...own].join(' · ');
}

export function RequestAnswers({ request, answers, hasForm, disabled, problem, onAnswer, onExplain }: Props) {
  const [showsAll, showAll] = useState(false);
  const { voting, standing } = request;
  const own = voting?.tally.find(({ isOwn }) => isOwn)?.optionId;
  const others = answers.filter(({ role }) => !role);
  const hasMore = others.length > 0 || !!onExplain;
  const isShared = (standing?.quorum ?? 1) > 1;
  const status = [tallyOf(request, answers), (isShared || !voting?.mayVote) && voting?.whoDecides].filter(Boolean);

  const explain = (): void => {
    showAll(false);
    onExplain?.();
  };
  const button = (answer: Answer) => {
    const submits = hasForm && answer.role === 'agree';
    return (
      <button
        type={submits ? 'submit' : 'button'}
        class={`button ${answer.role === 'agree' ? 'primary' : ''}`}
        disabled={disabled || (own === answer.id && !submits)}
        onClick={submits ? undefined : () => onAnswer(answer)}
      >
        <span>{revealed(answer.label)}</span>
      </button>
    );
  };
  return (
    <div class={`request-foot ${showsAll ? 'shows-all' : ''}`}>
      {problem && (
        <p class="problem" role="alert">
          {problem}
        </p>
      )}
      {status.length > 0 && (
        <p class="hint" role="status">
          {revealed(status.join(' · '))}
        </p>
      )}
      {voting?.mayVote && hasMore && (
        <div class="buttons other-answers">
          {others.map(button)}
          {onExplain && (
            <button type="button" class="button" disabled={disabled} onClick={explain}>
              Reject with a message
            </button>
          )}
        </div>
      )}
      {voting?.mayVote && (
        <div class="buttons usual-answers">
          {answers.filter(({ role }) => role).map(button)}
          {hasMore && (
            <button type="button" class="button more" aria-expanded={showsAll} onClick={() => showAll(!showsAll)}>
              More
            </button>
          )}
        </div>
      )}
    </div>
  );
}
