/** The values of many commands, which arrive together. */
export interface Results<Value> {
  /** Never rejects. */
  readonly settled: Promise<void>;
  /** Returns the value of a range of the results, or throws its error. Call it only after `settled`. */
  between(start: number, end: number): Value;
}

/**
 * One command's value, which shares its promise with many others. A promise for each command would take longer than the
 * command itself.
 */
export class Pending<Value> {
  readonly #results: Results<unknown>;
  readonly #start: number;
  readonly #end: number;
  #convert: ((value: never) => Value) | undefined;

  constructor(results: Results<Value>, start = 0, end = 0) {
    this.#results = results;
    this.#start = start;
    this.#end = end;
  }

  static from<Value>(promise: Promise<Value>): Pending<Value> {
    let outcome: PromiseSettledResult<Value>;
    const settled = Promise.allSettled([promise]).then((outcomes) => void ([outcome] = outcomes));
    return new Pending({ settled, between: () => unwrap(outcome) });
  }

  get settled(): Promise<void> {
    return this.#results.settled;
  }

  /** Returns the value, or throws its error. Call it only after `settled`. */
  get(): Value {
    const value = this.#results.between(this.#start, this.#end);
    return this.#convert ? this.#convert(value as never) : (value as Value);
  }

  map<Mapped>(convert: (value: Value) => Mapped): Pending<Mapped> {
    const mapped = new Pending(this.#results as Results<Mapped>, this.#start, this.#end);
    mapped.#convert = this.#convert ? chain(this.#convert, convert) : convert;
    return mapped;
  }

  toPromise(): Promise<Value> {
    return this.settled.then(() => this.get());
  }
}

function chain<First, Second, Third>(
  first: (value: First) => Second,
  second: (value: Second) => Third,
): (value: First) => Third {
  return (value) => second(first(value));
}

export function unwrap<Value>(outcome: PromiseSettledResult<Value>): Value {
  if (outcome.status === "rejected") throw outcome.reason;
  return outcome.value;
}
