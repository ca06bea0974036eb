// A form from the flat JSON Schema of an elicitation.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Choice, Field, FormSchema } from '../api/acp.ts';
import { type Entries, keepForm, keptForm } from '../state/forms.ts';
import {
  choicesOf,
  hasDefault,
  initialEntry,
  isNumeric,
  isSecret,
  problemWith,
  type Value,
  valueOf,
} from './fields.ts';
import { RequestBody } from './request-body.tsx';

export type Answers = Record<string, Value>;

const INPUT_TYPES = new Map([
  ['email', 'email'],
  ['uri', 'url'],
  ['date', 'date'],
  ['date-time', 'datetime-local'],
]);

interface InputProps {
  name: string;
  field: Field;
  required: boolean;
  entry: string[];
  onEnter(entry: string[]): void;
}

function Label({ name, field, required }: InputProps) {
  return (
    <span>
      {field.title ?? name} {required && <small>(required)</small>}
    </span>
  );
}

function ChoiceInput(props: InputProps & { choices: Choice[] }) {
  const { name, field, required, entry, onEnter, choices } = props;
  const many = field.type === 'array';
  const ids = choices.map((choice) => String(choice.const));
  const toggle = (picked: string): void =>
    onEnter(many ? ids.filter((id) => entry.includes(id) !== (id === picked)) : [picked]);
  return (
    <fieldset>
      <legend>
        <Label {...props} />
      </legend>
      {field.description && <small>{field.description}</small>}
      {choices.map((choice) => (
        <label class="choice">
          <input
            type={(many ? 'checkbox' : 'radio') as 'radio'}
            name={`field-${name}`}
            required={required && !many}
            checked={entry.includes(String(choice.const))}
            onChange={() => toggle(String(choice.const))}
          />
          <span>
            {choice.title ?? choice.const} {choice.description && <small>{choice.description}</small>}
          </span>
        </label>
      ))}
      {!many && !required && !hasDefault(field) && entry.length > 0 && (
        <button type="button" class="link" onClick={() => onEnter([])}>
          Clear
        </button>
      )}
    </fieldset>
  );
}

function Input(props: InputProps) {
  const { name, field, required, entry, onEnter } = props;
  const hint = field.description && <small>{field.description}</small>;
  const choices = choicesOf(field);
  if (choices) return <ChoiceInput {...props} choices={choices} />;
  if (field.type === 'boolean') {
    return (
      <label class="choice">
        <input type="checkbox" checked={entry.length > 0} onChange={() => onEnter(entry.length > 0 ? [] : ['on'])} />
        <span>
          {field.title ?? name} {hint}
        </span>
      </label>
    );
  }
  // A list with no choices is typed one item a line.
  const isList = field.type === 'array';
  const onInput = ({ currentTarget }: Event): void => {
    const { value } = currentTarget as HTMLInputElement;
    onEnter(isList && !value ? [] : isList ? value.split('\n') : [value]);
  };
  const common = { required, value: entry.join('\n'), onInput, autocomplete: 'off' };
  const type = isSecret(field) ? 'password' : isNumeric(field) ? 'number' : INPUT_TYPES.get(field.format ?? '');
  return (
    <label class="field">
      <Label {...props} /> {hint}
      {isList || (!type && String(field.default).includes('\n')) ? (
        <textarea rows={3} {...common} />
      ) : (
        <input
          type={(type ?? 'text') as 'text'}
          step={field.type === 'integer' ? undefined : 'any'}
          min={field.minimum ?? undefined}
          max={field.maximum ?? undefined}
          {...common}
        />
      )}
    </label>
  );
}

/** Enter goes on to the next field, and from the last to the button that sends. */
function stepOnEnter(event: KeyboardEvent): void {
  const { target: from } = event;
  if (event.key !== 'Enter' || event.isComposing || !(from instanceof HTMLInputElement)) return;
  event.preventDefault();
  const controls = [...(from.form?.querySelectorAll<HTMLInputElement>('input, textarea, [type=submit]') ?? [])];
  controls
    .slice(controls.indexOf(from) + 1)
    .find((control) => !from.name || control.name !== from.name)
    ?.focus();
}

interface Props {
  session: string;
  request: string;
  schema: FormSchema;
  /** Someone who may not answer still reads the questions. */
  disabled: boolean;
  intro: ComponentChildren;
  /** The buttons, one of which submits. */
  children: ComponentChildren;
  onAnswer(answers: Answers): void;
}

export function Form({ session, request, schema, disabled, intro, children, onAnswer }: Props) {
  const [problem, setProblem] = useState('');
  const [entries, setEntries] = useState(() => new Map(Object.entries(keptForm(session, request) ?? {})));
  const fields = Object.entries(schema.properties ?? {});
  const required = (name: string): boolean => schema.required?.includes(name) ?? false;

  const enter = (name: string, entry: string[]): void => {
    const next = new Map(entries).set(name, entry);
    const secrets = new Set(fields.flatMap(([key, field]) => (isSecret(field) ? key : [])));
    const kept: Entries = Object.fromEntries([...next].filter(([key]) => !secrets.has(key)));
    keepForm(session, request, kept);
    setEntries(next);
    setProblem('');
  };
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    const answers = new Map<string, Value>();
    for (const [name, field] of fields) {
      const value = valueOf(field, entries.get(name));
      const wrong = problemWith(field, value, required(name));
      if (wrong) return setProblem(`${field.title ?? name}: ${wrong}.`);
      if (value !== undefined) answers.set(name, value);
    }
    onAnswer(Object.fromEntries(answers));
  };
  return (
    <form class="request-form" onSubmit={onSubmit} onKeyDown={stepOnEnter}>
      <RequestBody>
        {intro}
        <fieldset class="request-fields" disabled={disabled}>
          {fields.map(([name, field]) => (
            <Input
              name={name}
              field={field}
              required={required(name)}
              entry={entries.get(name) ?? initialEntry(field)}
              onEnter={(entry) => enter(name, entry)}
            />
          ))}
        </fieldset>
      </RequestBody>
      {problem && (
        <p class="problem" role="alert">
          {problem}
        </p>
      )}
      {children}
    </form>
  );
}
