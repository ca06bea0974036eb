// The card of an open permission request or question.
import type { ComponentChildren, RefObject } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Field, FormSchema, QwenQuestion, ToolCall } from '../api/acp.ts';
import type { OpenRequest, SessionDetails } from '../api/wire.ts';
import { rejectionOf, usualOption } from '../state/answers.ts';
import type { Conversation } from '../state/conversation.ts';
import { forgetSettledForms } from '../state/forms.ts';
import { patched } from '../state/transcript.ts';
import { Guarded } from './content.tsx';
import { type Answers, Form } from './form.tsx';
import { isWebLink, NEW_TAB, revealed } from './format.ts';
import { useIsSteady, useProblem } from './hooks.ts';
import { IconButton } from './icon.tsx';
import { type Answer, RequestAnswers } from './request-answers.tsx';
import { RequestBody } from './request-body.tsx';
import { commandOf } from './tool-input.tsx';
import { AskedCall } from './tool.tsx';

interface Card {
  heading: string;
  body: ComponentChildren;
  schema?: FormSchema;
  answers: Answer[];
}

/** Qwen Code asks its questions as a permission request, and takes the answers beside the outcome. */
function qwenSchema(questions: QwenQuestion[]): FormSchema {
  const fields = questions.flatMap(({ question, multiSelect, options = [] }, n): [string, Field][] => {
    const anyOf = options.map(({ label, description }) => ({ const: label, title: label, description }));
    const field = multiSelect ? { type: 'array', items: { anyOf } } : { type: 'string', oneOf: anyOf };
    return [
      [`choice${n}`, { ...field, title: question }],
      [`own${n}`, { type: 'string', title: multiSelect ? 'And in your own words' : 'Or in your own words' }],
    ];
  });
  return { properties: Object.fromEntries(fields) };
}

function qwenAnswers(questions: QwenQuestion[], form: Answers): Record<string, string> {
  const answers = questions.map((_, n) => [n, [form[`choice${n}`] ?? [], form[`own${n}`] ?? []].flat().join(', ')]);
  return Object.fromEntries(answers.filter(([, text]) => text));
}

function permissionCard(request: OpenRequest, call: ToolCall, cwd: string): Card {
  const questions = call._meta?.qwenQuestions;
  const options = request.params.options ?? [];
  const [agree, refuse] = [usualOption(request, 'allow'), usualOption(request, 'reject')];
  const answers = options.map((option): Answer => ({
    id: option.optionId,
    label: option.name,
    role: option === agree ? 'agree' : option === refuse ? 'refuse' : undefined,
    result: (form) => ({
      outcome: { outcome: 'selected', optionId: option.optionId },
      answers: questions && form && qwenAnswers(questions, form),
    }),
  }));
  if (questions) return { heading: 'has a question', body: null, schema: qwenSchema(questions), answers };
  const wish = commandOf(call).line ? 'to run a command' : call.kind === 'edit' ? 'to make a change' : 'for permission';
  return { heading: `asks ${wish}`, body: <AskedCall call={call} cwd={cwd} />, answers };
}

function questionCard({ params: { message, url, requestedSchema } }: OpenRequest): Card {
  const body = (
    <>
      <p class="request-title">{revealed(message ?? '')}</p>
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
  const answers: Answer[] = [
    {
      id: 'accept',
      label: url ? 'Done' : 'Submit',
      role: 'agree',
      result: (content) => ({ action: 'accept', content }),
    },
    { id: 'decline', label: 'Decline', role: 'refuse', result: () => ({ action: 'decline' }) },
  ];
  return { heading: 'has a question', body, schema: requestedSchema, answers };
}

interface Props {
  conversation: Conversation;
  view: SessionDetails;
}

interface CardProps extends Props {
  request: OpenRequest;
  /** It has been on screen long enough for a tap to be meant for it. */
  steady: boolean;
  pager: ComponentChildren;
  section: RefObject<HTMLElement | null>;
  onFocus(): void;
}

function RequestCard({ conversation, view, request, steady, pager, section, onFocus }: CardProps) {
  const [sending, setSending] = useState(false);
  const [problem, setProblem] = useProblem();
  const { requestId, params, voting } = request;

  // A request may name only part of its call, and leave the diff to the call itself.
  const asked = params.toolCall ?? { toolCallId: '' };
  const begun = conversation.items.value?.findLast(
    (it) => it.kind === 'tool' && it.call.toolCallId === asked.toolCallId,
  );
  const call = begun?.kind === 'tool' ? patched(begun.call, asked) : asked;
  const card = request.kind === 'permission' ? permissionCard(request, call, view.session.cwd) : questionCard(request);

  const vote = (answer: Answer | undefined, form?: Answers): void => {
    // The button is about to be disabled, and would drop the focus.
    section.current?.focus({ preventScroll: true });
    setSending(true);
    setProblem();
    conversation
      .command('session/permission', { requestId, ...answer?.result(form) })
      .catch(setProblem)
      .finally(() => setSending(false));
  };
  const explain = (): void => {
    conversation.draft.choice = { way: 'reject', target: requestId };
    // On a short screen the other answers hide the message box, which can take the focus only once they are gone.
    queueMicrotask(() => document.querySelector<HTMLElement>('.composer textarea')?.focus());
  };
  const mayExplain = rejectionOf(request) && conversation.draft.images.length === 0;
  const agree = card.answers.find(({ role }) => role === 'agree');
  const isShrunk = params._meta?.acpd?.omittedBytes ?? call._meta?.acpd?.omittedBytes;
  const body = (
    <>
      {isShrunk && <p class="caution">This request is too large to show whole. An export has all of it.</p>}
      {card.body}
    </>
  );
  const foot = (
    <RequestAnswers
      request={request}
      answers={card.answers}
      hasForm={!!card.schema}
      disabled={sending || !steady}
      problem={problem}
      onAnswer={vote}
      onExplain={mayExplain ? explain : undefined}
    />
  );
  return (
    <section class="request" aria-labelledby="request-heading" tabindex={-1} ref={section} onFocusIn={onFocus}>
      <div class="request-head">
        <span class="dot waiting" />
        <h2 id="request-heading">{`${view.session.agent} ${card.heading}`}</h2>
        {pager}
      </div>
      {card.schema ? (
        <Form
          session={conversation.key}
          request={requestId}
          schema={card.schema}
          disabled={!voting?.mayVote}
          intro={body}
          onAnswer={(form) => vote(agree, form)}
        >
          {foot}
        </Form>
      ) : (
        <>
          <RequestBody>{body}</RequestBody>
          {foot}
        </>
      )}
    </section>
  );
}

/** One card at a time, the oldest first. */
export function Requests({ conversation, view }: Props) {
  const section = useRef<HTMLElement>(null);
  const hadFocus = useRef(false);
  const { requests } = view;
  const request = conversation.request.value;

  const openIds = requests.map(({ requestId }) => requestId).join(' ');
  useEffect(() => forgetSettledForms(conversation.key, openIds.split(' ')), [conversation, openIds]);
  const shownId = request?.requestId;
  // The first card waits too, since it may lie under the tap that opened its session.
  const steady = useIsSteady(shownId ?? '', '');
  // The next card takes the focus from the one before.
  useLayoutEffect(() => {
    const fell = hadFocus.current && document.activeElement === document.body;
    hadFocus.current = false;
    if (fell) section.current?.focus({ preventScroll: true });
  }, [shownId]);

  if (!request) return null;
  const index = requests.indexOf(request);
  const pickNext = (): void => void (conversation.pickedRequest.value = requests[index + 1]?.requestId);
  const pager = requests.length > 1 && (
    <>
      <span class="hint">{`${index + 1} of ${requests.length}`}</span>
      <IconButton icon="next" label="Next request" onClick={pickNext} />
    </>
  );
  return (
    <Guarded key={request.requestId}>
      <RequestCard
        conversation={conversation}
        view={view}
        request={request}
        steady={steady}
        pager={pager}
        section={section}
        onFocus={() => (hadFocus.current = true)}
      />
    </Guarded>
  );
}
