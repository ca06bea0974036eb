// A form from the flat JSON Schema of an elicitation.
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Choice, Field, FormSchema } from '../api/acp.ts';

export type Answers = Record<string, string | number | boolean | string[]>;

const INPUT_TYPES = new Map([
  ['email', 'email'],
  ['uri', 'url'],
  ['date', 'date'],
  ['date-time', 'datetime-local'],
]);

const isNumeric = (field: Field): boolean => field.type === 'number' || field.type === 'integer';

function choicesOf({ oneOf, items, enum: plain }: Field): Choice[] | undefined {
  return oneOf ?? items?.anyOf ?? (plain ?? items?.enum)?.map((value) => ({ const: value, title: value }));
}

function valueOf(field: Field, given: string[]): Answers[string] | undefined {
  const [first] = given;
  if (field.type === 'boolean') return first !== undefined;
  if (!first) return undefined;
  if (field.type === 'array') return given;
  if (isNumeric(field)) return Number(first);
  return field.format === 'date-time' ? new Date(first).toISOString() : first;
}

/** What a browser's own validation cannot check. */
function problemWith(field: Field, value: Answers[string] | undefined, required: boolean): string | undefined {
  if (field.type !== 'array' || (value === undefined && !required)) return undefined;
  const count = Array.isArray(value) ? value.length : 0;
  if (count < (field.minItems ?? 1)) return `choose at least ${field.minItems ?? 1}`;
  return count > (field.maxItems ?? count) ? `choose at most ${field.maxItems}` : undefined;
}

function Input({ name, field, required }: { name: string; field: Field; required: boolean }) {
  const label = field.title ?? name;
  const hint = field.description && <small>{field.description}</small>;
  const choices = choicesOf(field);
  if (choices) {
    const many = field.type === 'array';
    return (
      <fieldset>
        <legend>{label}</legend>
        {hint}
        {choices.map((choice) => (
          <label class="choice">
            <input
              type={(many ? 'checkbox' : 'radio') as 'radio'}
              name={`field-${name}`}
              value={choice.const}
              required={required && !many}
              defaultChecked={[field.default].flat().includes(choice.const)}
            />
            <span>
              {choice.title} {choice.description && <small>{choice.description}</small>}
            </span>
          </label>
        ))}
      </fieldset>
    );
  }
  if (field.type === 'boolean') {
    return (
      <label class="choice">
        <input type="checkbox" name={`field-${name}`} defaultChecked={field.default === true} />
        <span>
          {label} {hint}
        </span>
      </label>
    );
  }
  return (
    <label class="field">
      {label} {hint}
      <input
        type={(isNumeric(field) ? 'number' : (INPUT_TYPES.get(field.format ?? '') ?? 'text')) as 'text'}
        name={`field-${name}`}
        required={required}
        defaultValue={String(field.default ?? '')}
        step={field.type === 'number' ? 'any' : undefined}
        min={field.minimum ?? undefined}
        max={field.maximum ?? undefined}
        minlength={field.minLength ?? undefined}
        maxlength={field.maxLength ?? undefined}
        pattern={field.pattern ? `.*(?:${field.pattern}).*` : undefined}
        autocomplete="off"
      />
    </label>
  );
}

interface Props {
  schema: FormSchema;
  intro: ComponentChildren;
  /** The buttons, one of which submits. */
  children: ComponentChildren;
  onAnswer(answers: Answers): void;
}

export function Form({ schema, intro, children, onAnswer }: Props) {
  const [problem, setProblem] = useState('');
  const fields = Object.entries(schema.properties ?? {});
  const required = (name: string): boolean => schema.required?.includes(name) ?? false;
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement);
    const answers: Answers = {};
    for (const [name, field] of fields) {
      const value = valueOf(field, data.getAll(`field-${name}`) as string[]);
      const wrong = problemWith(field, value, required(name));
      if (wrong) return setProblem(`${field.title ?? name}: ${wrong}.`);
      if (value !== undefined) answers[name] = value;
    }
    setProblem('');
    onAnswer(answers);
  };
  return (
    <form class="request-form" onSubmit={onSubmit}>
      <div class="request-body">
        {intro}
        {fields.map(([name, field]) => (
          <Input name={name} field={field} required={required(name)} />
        ))}
      </div>
      {problem && (
        <p class="problem" role="alert">
          {problem}
        </p>
      )}
      {children}
    </form>
  );
}
