// Keeps what is being read where it is, whatever changes above it. Safari does not do that by itself.

/** Rows can be taken away, so a few of those that follow stand by. */
const SPARE_ROWS = 3;

export class Anchor {
  /** Elements at the top of the view, and how far down the content each was. */
  #marks: { element: Element; depth: number }[] = [];

  /** Undoes any movement since the last call, and then notes what is at the top of the view. */
  hold(box: HTMLElement): void {
    const edge = box.getBoundingClientRect().top;
    const depthOf = (element: Element): number => element.getBoundingClientRect().top - edge + box.scrollTop;
    const mark = this.#marks.find(({ element }) => element.isConnected);
    const moved = mark ? depthOf(mark.element) - mark.depth : 0;
    if (Math.abs(moved) >= 1) box.scrollTop += Math.round(moved);

    const inView = (element: Element): boolean => element.getBoundingClientRect().bottom > edge;
    const rows = [...box.querySelectorAll('.row:not(:empty)')];
    const first = rows.findIndex(inView);
    const inner = [...(rows[first]?.querySelectorAll('.markdown > *, .message .slice') ?? [])].find(inView);
    const elements = [inner ?? [], rows.slice(first, first + SPARE_ROWS)].flat();
    this.#marks = elements.map((element) => ({ element, depth: depthOf(element) }));
  }

  release(): void {
    this.#marks = [];
  }
}
