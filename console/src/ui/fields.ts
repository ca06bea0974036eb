// What the fields of a form hold, what that means, and what is wrong with it.
import type { Choice, Field } from '../api/acp.ts';

export type Value = string | number | boolean | string[];

export const isNumeric = (field: Field): boolean => field.type === 'number' || field.type === 'integer';
export const isSecret = (field: Field): boolean => field.format === 'password' || !!field._meta?.codex?.isSecret;
export const hasDefault = (field: Field): boolean => (field.default ?? null) !== null;

export function choicesOf(field: Field): Choice[] | undefined {
  const { oneOf, anyOf, enum: plain, enumNames = field.enumNames } = field.items ?? field;
  return oneOf ?? anyOf ?? plain?.map((value, n) => ({ const: value, title: enumNames?.[n] }));
}

/** A browser's control for a time takes the local one, with no zone. */
function localTime(text: string): string {
  const time = new Date(text);
  if (Number.isNaN(time.getTime())) return '';
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** What the field's control holds before anyone touches it. */
export function initialEntry(field: Field): string[] {
  if (field.type === 'boolean') return field.default === true ? ['on'] : [];
  const given = [field.default ?? []].flat().map(String);
  if (field.format === 'date') return given.map((text) => text.slice(0, 10));
  return field.format === 'date-time' ? given.map(localTime) : given;
}

/** `entry` is missing for a field that nobody has touched. */
export function valueOf(field: Field, entry: string[] | undefined): Value | undefined {
  if (field.type === 'boolean') return (entry ?? initialEntry(field)).length > 0;
  if (!entry) return field.default ?? undefined;
  const [first] = entry;
  // The agent would put its default in place of a value that is left out.
  if (!first && (!hasDefault(field) || isNumeric(field))) return undefined;
  if (field.type === 'array') return entry;
  if (isNumeric(field)) return Number(first);
  return first && field.format === 'date-time' ? new Date(first).toISOString() : (first ?? '');
}

function matches(pattern: string, text: string): boolean {
  for (const flags of ['u', '']) {
    try {
      return new RegExp(pattern, flags).test(text);
    } catch {
      // Some patterns are valid only without the flag.
    }
  }
  return true;
}

/** What a browser's own validation misses. */
export function problemWith(field: Field, value: Value | undefined, required: boolean): string | undefined {
  if (field.type === 'array' && (value !== undefined || required)) {
    const count = Array.isArray(value) ? value.length : 0;
    const least = field.minItems ?? (required ? 1 : 0);
    if (count < least) return `choose at least ${least}`;
    return count > (field.maxItems ?? count) ? `choose at most ${field.maxItems}` : undefined;
  }
  if (value === undefined && hasDefault(field)) return `enter a number, or the agent will take ${field.default}`;
  if (typeof value !== 'string') return undefined;
  const { length } = Array.from(value);
  if (length < (field.minLength ?? 0)) return `enter at least ${field.minLength} characters`;
  if (length > (field.maxLength ?? length)) return `enter at most ${field.maxLength} characters`;
  return value && field.pattern && !matches(field.pattern, value) ? `it must match ${field.pattern}` : undefined;
}
