import MarkdownIt from 'markdown-it';
import { useMemo } from 'preact/hooks';
import { Code } from './code.tsx';
import { isWebLink, NEW_TAB } from './format.ts';
import { type Replacer, sanitised } from './sanitise.tsx';

const INLINE_IMAGE = /^data:image\/(?:png|jpeg|gif|webp);base64,/;
const SLICE = /[^]{1,8000}[^\n]{0,2000}\n?/gu;

// HTML in a message stays text.
const markdown = MarkdownIt({ html: false, linkify: true, breaks: true });
// File names such as `main.rs` look like hosts.
markdown.linkify.set({ fuzzyLink: false });
// The Content-Security-Policy allows no `style` attribute.
markdown.core.ruler.push('align', ({ tokens }) => {
  for (const token of tokens) {
    const style = token.attrGet('style');
    if (style) token.attrs = [['align', String(style).replace('text-align:', '')]];
  }
});

const replace: Replacer = (element, children) => {
  switch (element.localName) {
    case 'pre': {
      const language = element.firstElementChild?.className.replace('language-', '') ?? '';
      return <Code code={element.textContent.replace(/\n$/, '')} language={language} />;
    }
    case 'a': {
      const href = element.getAttribute('href') ?? '';
      if (!isWebLink(href)) return <span title={href}>{children}</span>;
      return (
        <a href={href} title={href} {...NEW_TAB}>
          {children}
        </a>
      );
    }
    case 'img': {
      // Fetching an image would tell its host whatever the agent put in the address.
      const source = element.getAttribute('src') ?? '';
      const label = `Image: ${element.getAttribute('alt') || source}`;
      if (INLINE_IMAGE.test(source)) return undefined;
      if (!isWebLink(source) || element.closest('a')) return label;
      return (
        <a href={source} title={source} {...NEW_TAB}>
          {label}
        </a>
      );
    }
    case 'table':
      return (
        <div class="table" tabindex={0}>
          <table>{children}</table>
        </div>
      );
    default:
      return undefined;
  }
};

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{sanitised(markdown.render(text), replace)}</div>, [text]);
}

/** Text of any length. The browser lays out only the slices that are in view. */
export function PlainText({ text }: { text: string }) {
  const slices = text.match(SLICE) ?? [];
  if (slices.length <= 1) return <div class="plain">{text}</div>;
  return (
    <div class="plain">
      {slices.map((slice) => (
        <div class="slice">{slice}</div>
      ))}
    </div>
  );
}
