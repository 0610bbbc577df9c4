import type { Entry } from "@sketchd/core";
import { blockKey } from "../forwarder/row-keys.ts";
import { IdList } from "./id-list.ts";

/** Gathers ids of one generation that come from other rows, and cuts them into the generation's next blocks. */
export class BlockWriter {
  count = 0;
  readonly #generation: number;
  #nextBlock: number;
  #waiting = new IdList();

  constructor(generation: number, nextBlock = 0) {
    this.#generation = generation;
    this.#nextBlock = nextBlock;
  }

  add(ids: IdList, index: number): void {
    this.#waiting.pushFrom(ids, index);
    this.count++;
  }

  /** The rows of the ids that have been added since the last call. */
  takeRows(): Entry[] {
    const blocks = [...this.#waiting.blocks()];
    this.#waiting = new IdList();
    return blocks.map(({ bytes }) => [blockKey(this.#generation, this.#nextBlock++), bytes]);
  }
}
