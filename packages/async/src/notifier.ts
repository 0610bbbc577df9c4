/** A condition variable: tasks wait for a condition without polling, and whoever changes the state calls `notify`. */
export class Notifier {
  readonly #waiters = new Set<() => void>();

  notify(): void {
    for (const check of this.#waiters) check();
  }

  /** Resolves true once `condition` holds, or false if `signal` aborts or `timeoutMs` passes first. */
  until(
    condition: () => boolean,
    { signal, timeoutMs }: { signal?: AbortSignal; timeoutMs?: number } = {},
  ): Promise<boolean> {
    if (signal?.aborted) return Promise.resolve(false);
    if (condition()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const settle = (holds: boolean): void => {
        this.#waiters.delete(check);
        clearTimeout(timer);
        signal?.removeEventListener("abort", giveUp);
        resolve(holds);
      };
      const check = (): void => {
        if (condition()) settle(true);
      };
      const giveUp = (): void => settle(false);
      const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
      this.#waiters.add(check);
      signal?.addEventListener("abort", giveUp);
    });
  }
}
