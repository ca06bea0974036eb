// The card of an open permission request or question.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Field, FormSchema, QwenQuestion, ToolCall } from '../api/acp.ts';
import type { OpenRequest, SessionDetails } from '../api/wire.ts';
import { mayVote, me } from '../state/account.ts';
import type { Conversation } from '../state/conversation.ts';
import { messageOf } from '../state/toast.ts';
import { patched } from '../state/transcript.ts';
import { Guarded } from './content.tsx';
import { type Answers, Form } from './form.tsx';
import { isWebLink, NEW_TAB, revealed } from './format.ts';
import { IconButton } from './icon.tsx';
import { commandOf, ToolDetails } from './tool.tsx';

const HEADINGS = new Map<string | undefined, string>([
  ['execute', 'asks to run a command'],
  ['edit', 'asks to make a change'],
]);
/** On a phone, a longer label gets a row to itself. */
const SHORT_LABEL = 16;

interface Button {
  id: string;
  label: string;
  look: string;
  /** It sends the form, if there is one. */
  submits: boolean;
  answer(form?: Answers): object;
}

interface Card {
  heading: string;
  body: ComponentChildren;
  schema?: FormSchema;
  buttons: Button[];
}

/** Qwen Code asks its questions as a permission request, and takes the answers beside the outcome. */
function qwenSchema(questions: QwenQuestion[]): FormSchema {
  const fields = questions.flatMap(({ question, multiSelect, options = [] }, n): [string, Field][] => {
    const anyOf = options.map(({ label, description }) => ({ const: label, title: label, description }));
    const field = multiSelect ? { type: 'array', items: { anyOf } } : { type: 'string', oneOf: anyOf };
    return [
      [`choice${n}`, { ...field, title: question }],
      [`own${n}`, { type: 'string', title: 'Or in your own words' }],
    ];
  });
  return { properties: Object.fromEntries(fields) };
}

function qwenAnswers(questions: QwenQuestion[], form: Answers): Record<string, string> {
  const answers = questions.map((_, n) => [n, [form[`own${n}`] ?? form[`choice${n}`] ?? []].flat().join(', ')]);
  return Object.fromEntries(answers.filter(([, text]) => text));
}

function permissionCard({ params }: OpenRequest, call: ToolCall, view: SessionDetails): Card {
  const questions = call._meta?.qwenQuestions;
  const options = params.options ?? [];
  const usual = options.find((option) => option.kind === 'allow_once');
  const buttons = options.map((option) => ({
    id: option.optionId,
    label: option.name,
    look: option === usual ? 'primary' : '',
    submits: option === usual,
    answer: (form?: Answers) => ({
      outcome: { outcome: 'selected', optionId: option.optionId },
      answers: questions && form && qwenAnswers(questions, form),
    }),
  }));
  const paths = call.content?.flatMap((part) => (part.type === 'diff' ? part.path : [])) ?? [];
  const repeated = call.title === commandOf(call).line || paths.some((path) => path.endsWith(`/${call.title}`));
  if (questions) return { heading: 'has a question', body: null, schema: qwenSchema(questions), buttons };
  const body = (
    <>
      {call.title && !repeated && <p class="request-title">{revealed(call.title)}</p>}
      <ToolDetails call={call} cwd={view.session.cwd} />
    </>
  );
  return { heading: HEADINGS.get(call.kind) ?? 'asks for permission', body, buttons };
}

function questionCard({ params: { message, url, requestedSchema } }: OpenRequest): Card {
  const body = (
    <>
      <p class="request-title">{message}</p>
      {url && (
        <p class="plain">
          {isWebLink(url) ? (
            <a href={url} {...NEW_TAB}>
              {revealed(url)}
            </a>
          ) : (
            revealed(url)
          )}
        </p>
      )}
    </>
  );
  const accept = (content?: Answers): object => ({ action: 'accept', content });
  const buttons = [
    { id: 'accept', label: url ? 'Done' : 'Submit', look: 'primary', submits: true, answer: accept },
    { id: 'decline', label: 'Decline', look: '', submits: false, answer: () => ({ action: 'decline' }) },
  ];
  return { heading: 'has a question', body, schema: requestedSchema, buttons };
}

interface Props {
  conversation: Conversation;
  view: SessionDetails;
}

function RequestCard({
  conversation,
  view,
  request,
  pager,
}: Props & { request: OpenRequest; pager: ComponentChildren }) {
  const [chosen, setChosen] = useState<Button>();
  const [problem, setProblem] = useState('');
  const { standing, requestId, params } = request;

  // A request may name only part of its call, and leave the diff to the call itself.
  const asked = params.toolCall ?? { toolCallId: '' };
  const begun = conversation.items.value?.findLast(
    (it) => it.kind === 'tool' && it.call.toolCallId === asked.toolCallId,
  );
  const call = begun?.kind === 'tool' ? patched(begun.call, asked) : asked;
  const card = request.kind === 'permission' ? permissionCard(request, call, view) : questionCard(request);
  const schema = mayVote() ? card.schema : undefined;

  const vote = (button: Button | undefined, form?: Answers): void => {
    setChosen(button);
    setProblem('');
    conversation.command('session/permission', { requestId, ...button?.answer(form) }).catch((error: unknown) => {
      setChosen(undefined);
      setProblem(messageOf(error));
    });
  };
  // A named person's later vote replaces the earlier one, which is how a split is resolved.
  const mayChange = !!me.value?.name && !!standing && standing.quorum > 1;
  const tally = card.buttons.flatMap(({ id, label }) => {
    const votes = standing?.optionTallies[id];
    return votes ? [`${label}: ${votes} of ${standing.quorum}`] : [];
  });
  const foot = (
    <div class="request-foot">
      {problem && (
        <p class="problem" role="alert">
          {problem}
        </p>
      )}
      {standing && standing.quorum > 1 && (
        <p class="hint" role="status">
          {tally.join(' · ') || `${standing.quorum} matching votes decide`}
          {chosen && ` · You chose “${chosen.label}”`}
        </p>
      )}
      {!mayVote() && <p class="hint">Waiting for someone who may answer.</p>}
      {mayVote() && (
        <div class="buttons">
          {card.buttons.map((button) => (
            <button
              type={schema && button.submits ? 'submit' : 'button'}
              class={`button ${button.look} ${button.label.length > SHORT_LABEL ? 'long' : ''}`}
              disabled={chosen !== undefined && (!mayChange || chosen.id === button.id)}
              onClick={schema && button.submits ? undefined : () => vote(button)}
            >
              {button.label}
            </button>
          ))}
        </div>
      )}
    </div>
  );
  const submit = (form: Answers): void =>
    vote(
      card.buttons.find((button) => button.submits),
      form,
    );
  return (
    <section class="request" aria-labelledby="request-heading">
      <div class="request-head">
        <span class="dot waiting" />
        <h2 id="request-heading">{`${view.session.agent} ${card.heading}`}</h2>
        {pager}
      </div>
      {schema ? (
        <Form schema={schema} intro={card.body} onAnswer={submit}>
          {foot}
        </Form>
      ) : (
        <>
          <div class="request-body" tabindex={0}>
            {card.body ?? call._meta?.qwenQuestions?.map(({ question }) => <p>{question}</p>)}
          </div>
          {foot}
        </>
      )}
    </section>
  );
}

/** One card at a time, the oldest first. */
export function Requests({ conversation, view }: Props) {
  const [pickedId, pick] = useState<string>();
  const { requests } = view;
  const index = Math.max(
    0,
    requests.findIndex((request) => request.requestId === pickedId),
  );
  const request = requests[index];
  if (!request) return null;
  const pager = requests.length > 1 && (
    <>
      <span class="hint">{`${index + 1} of ${requests.length}`}</span>
      <IconButton icon="next" label="Next request" onClick={() => pick(requests[index + 1]?.requestId)} />
    </>
  );
  return (
    <Guarded key={request.requestId}>
      <RequestCard conversation={conversation} view={view} request={request} pager={pager} />
    </Guarded>
  );
}
