import { memory, Semaphore } from "@sketchd/async";
import type { EventFolder } from "@sketchd/fold";

/** How long a large folder is kept, since the posts that made it grow may go on. */
const LARGE_FOLDER_MS = 5000;

/** A source's folder, which its posts use one at a time. Each leaves it drained. */
export class SharedFolder {
  readonly #create: () => EventFolder;
  readonly #keptBytes: number;
  readonly #lock = new Semaphore(1);
  readonly #account = memory.open("posts");
  #folder: EventFolder | undefined;
  #waiting = 0;
  #isExpiring = false;

  /** A folder that has grown past `keptBytes` is soon dropped, since its memory never shrinks. */
  constructor(create: () => EventFolder, keptBytes: number) {
    this.#create = create;
    this.#keptBytes = keptBytes;
  }

  get isWanted(): boolean {
    return this.#waiting > 0;
  }

  use<Result>(work: (folder: EventFolder) => Promise<Result>): Promise<Result> {
    this.#waiting++;
    return this.#lock.runExclusive(() => {
      this.#waiting--;
      const folder = (this.#folder ??= this.#create());
      return work(folder).finally(() => this.#measure());
    });
  }

  #measure(): void {
    this.#account.bytes = this.#folder?.memoryBytes ?? 0;
    if (this.#account.bytes <= this.#keptBytes || this.#isExpiring) return;
    this.#isExpiring = true;
    setTimeout(() => {
      [this.#folder, this.#isExpiring] = [undefined, false];
      this.#account.bytes = 0;
    }, LARGE_FOLDER_MS).unref();
  }
}
