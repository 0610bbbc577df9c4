const STEPS = 3;

/**
 * A timeout for another process's reply, which doesn't mistake this process's own delay for the other's. After a long
 * turn of the event loop, Node fires timers before it reads the replies that have arrived meanwhile. So the time is
 * counted in steps, of which one turn can take only one, and the sockets are read once more after the last.
 */
export class ReplyTimeout {
  readonly #timer: NodeJS.Timeout;
  #steps = 0;

  constructor(ms: number, onTimeout: () => void) {
    const step = (): void => {
      if (++this.#steps < STEPS) this.#timer.refresh();
      else setImmediate(() => this.#steps === STEPS && onTimeout());
    };
    this.#timer = setTimeout(step, Math.floor(ms / STEPS));
  }

  /** Starts the whole time again, even after it has run out. */
  restart(): void {
    this.#steps = 0;
    this.#timer.refresh();
  }

  clear(): void {
    this.#steps = 0;
    clearTimeout(this.#timer);
  }
}
