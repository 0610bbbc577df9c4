/** Lets tasks wait for state to reach a condition, with no polling: whoever changes the state says so. */
export class Watch {
  readonly #waiters = new Set<() => void>();

  changed(): void {
    for (const check of this.#waiters) check();
  }

  /** Resolves true once `condition` holds, or false if `signal` aborts or `timeoutMs` passes first. */
  until(
    condition: () => boolean,
    { signal, timeoutMs }: { signal?: AbortSignal; timeoutMs?: number },
  ): Promise<boolean> {
    if (signal?.aborted) return Promise.resolve(false);
    if (condition()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const settle = (held: boolean): void => {
        this.#waiters.delete(check);
        clearTimeout(timer);
        signal?.removeEventListener("abort", giveUp);
        resolve(held);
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
