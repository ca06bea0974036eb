// A bundle of its own, fetched when the first block of code is shown.
import hljs from 'highlight.js/lib/common';

/** HTML, or nothing for a language that is not known. */
export function highlight(code: string, language: string): string | undefined {
  return hljs.getLanguage(language) && hljs.highlight(code, { language, ignoreIllegals: true }).value;
}
