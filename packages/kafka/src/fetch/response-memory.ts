import { discard } from "@sketchd/core";

/** The buffer of one Fetch response, of which several readers have views. The last of them frees it. */
export class ResponseMemory {
  #view: Uint8Array | undefined;
  #holders = 0;
  #isKept = false;

  /** Returns a function to call once, when the reader moves on. If it `keeps` views, V8 must free the buffer. */
  hold(view: Uint8Array): (keeps: boolean) => void {
    this.#view = view;
    this.#holders++;
    return (keeps) => {
      this.#isKept ||= keeps;
      if (--this.#holders === 0 && !this.#isKept) discard(this.#view!);
    };
  }
}
