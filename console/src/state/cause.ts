// Agents pass on what the model's provider answered: a status, JSON, or both. This puts it in words.

const MEANINGS: [RegExp, string][] = [
  [/^40[13]$/, 'The model’s provider did not accept the agent’s sign-in or key.'],
  [/^402$/, 'The account with the model’s provider is out of credit.'],
  [/^429$/, 'The model’s provider is limiting requests, or a quota is used up.'],
  [/^5/, 'The model’s provider failed, or is overloaded.'],
];
/** A number counts as a status only where an error would name one. */
const STATUS = /(?:^|(?:error|status|code|http)\W{1,3})([45]\d\d)\b/i;

function messageIn(value: unknown): string | undefined {
  if (typeof value === 'string') return withoutJson(value);
  if (typeof value !== 'object' || !value) return undefined;
  const { error, message, details, detail } = value as Record<string, unknown>;
  return messageIn(error) ?? messageIn(message) ?? messageIn(details ?? detail);
}

function withoutJson(text: string): string {
  const [start, end] = [text.indexOf('{'), text.lastIndexOf('}') + 1];
  try {
    const inner = start >= 0 && messageIn(JSON.parse(text.slice(start, end)));
    return inner ? text.slice(0, start) + inner + text.slice(end) : text;
  } catch {
    return text;
  }
}

export function causeOf(message: string): string {
  const status = STATUS.exec(message)?.[1] ?? '';
  const meaning = MEANINGS.find(([pattern]) => pattern.test(status))?.[1];
  return [meaning, withoutJson(message)].filter(Boolean).join('\n');
}
