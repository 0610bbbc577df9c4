/**
 * A value that arrives together with many others, and shares their promise. A promise for each command would take
 * longer than the command itself.
 */
export class Pending<Value> {
  /** Never rejects. */
  readonly settled: Promise<void>;
  /** Returns the value, or throws its error. Call it only after `settled`. */
  readonly get: () => Value;

  constructor(settled: Promise<void>, get: () => Value) {
    this.settled = settled;
    this.get = get;
  }

  static from<Value>(promise: Promise<Value>): Pending<Value> {
    let outcome: PromiseSettledResult<Value>;
    const settled = Promise.allSettled([promise]).then((outcomes) => void ([outcome] = outcomes));
    return new Pending(settled, () => valueOf(outcome));
  }

  map<Mapped>(convert: (value: Value) => Mapped): Pending<Mapped> {
    return new Pending(this.settled, () => convert(this.get()));
  }

  toPromise(): Promise<Value> {
    return this.settled.then(this.get);
  }
}

export function valueOf<Value>(outcome: PromiseSettledResult<Value>): Value {
  if (outcome.status === "rejected") throw outcome.reason;
  return outcome.value;
}
