import { createHash } from 'node:crypto';

/** The same seed gives the same throws. */
export class Dice {
  readonly #seed: number;
  #throws = 0;

  constructor(seed: number) {
    this.#seed = seed;
  }

  below(limit: number): number {
    return createHash('sha256').update(`${this.#seed} ${this.#throws++}`).digest().readUInt32LE() % limit;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }
}
