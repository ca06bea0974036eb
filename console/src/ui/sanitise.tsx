// The only way from HTML to the page. What is left after sanitising becomes virtual nodes, so that a streamed
// message is patched and not replaced, and a selection in it survives.
import DOMPurify from 'dompurify';
import { type ComponentChild, h } from 'preact';

const ALLOWED = {
  ALLOWED_TAGS:
    `a blockquote br code em h1 h2 h3 h4 h5 h6 hr img li ol p pre s span strong table tbody td th thead tr ul`.split(
      ' ',
    ),
  ALLOWED_ATTR: ['align', 'alt', 'class', 'href', 'src', 'start', 'title'],
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
};

/** Gives what stands for an element, or `undefined` to keep it. */
export type Replacer = (element: Element, children: ComponentChild[]) => ComponentChild;

export function sanitised(html: string, replace?: Replacer): ComponentChild[] {
  const convert = (node: Node): ComponentChild => {
    if (!(node instanceof Element)) return node.textContent;
    const children = Array.from(node.childNodes, convert);
    const attributes = Object.fromEntries(Array.from(node.attributes, ({ name, value }) => [name, value]));
    return replace?.(node, children) ?? h(node.localName, attributes, ...children);
  };
  return Array.from(DOMPurify.sanitize(html, { ...ALLOWED, RETURN_DOM_FRAGMENT: true })?.childNodes ?? [], convert);
}
