// The message that is being written in a session.
import { batch, signal } from '@preact/signals';
import type { Block } from '../api/acp.ts';
import { storedToken } from '../api/credentials.ts';
import type { Delivery, SessionDetails } from '../api/wire.ts';
import { keep, kept, type Part, release, stow } from './kept.ts';
import { post, type Terms } from './outbox.ts';

/** What the message is to do, and the turn or the request that it would end. */
export interface Choice {
  way: Delivery | 'reject';
  target?: string;
}

export class Draft {
  /** How many attachments are still being read. */
  readonly preparing = signal(0);
  readonly #key: string;
  /** Set when Send came before the images were ready. */
  #sendTo?: [SessionDetails, Terms];

  constructor(sessionKey: string) {
    this.#key = sessionKey;
  }

  get text(): string {
    return kept<string>(`draft:${this.#key}`) ?? '';
  }

  set text(text: string) {
    keep(`draft:${this.#key}`, text || undefined);
  }

  get images(): Part[] {
    return kept<Part[]>(`draft-images:${this.#key}`) ?? [];
  }

  set images(images: Part[]) {
    keep(`draft-images:${this.#key}`, images.length > 0 ? images : undefined);
  }

  get choice(): Choice | undefined {
    return kept<Choice>(`draft-choice:${this.#key}`);
  }

  set choice(choice: Choice | undefined) {
    keep(`draft-choice:${this.#key}`, choice);
  }

  get empty(): boolean {
    return this.text.trim() === '' && this.images.length === 0 && this.preparing.value === 0;
  }

  /** If the images cannot be had, the text is not sent without them. */
  async attach(reading: Promise<(Block & { data: string })[]>): Promise<void> {
    const token = storedToken();
    this.preparing.value++;
    try {
      const parts = await Promise.all((await reading).map(stow));
      if (token !== storedToken()) return release(parts);
      this.images = [...this.images, ...parts];
    } catch (error) {
      this.#sendTo = undefined;
      throw error;
    } finally {
      this.preparing.value--;
    }
    if (this.#sendTo) this.send(...this.#sendTo);
  }

  removeImage(index: number): void {
    const { images } = this;
    release(images.splice(index, 1));
    this.images = images;
  }

  send(view: SessionDetails, terms: Terms): void {
    this.#sendTo = this.preparing.value > 0 ? [view, terms] : undefined;
    if (this.#sendTo || this.empty) return;
    const text = this.text.trim();
    batch(() => {
      post(view, text ? [...this.images, { type: 'text', text }] : this.images, terms);
      this.text = '';
      this.images = [];
      this.choice = undefined;
    });
  }
}
