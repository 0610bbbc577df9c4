export interface Outgoing {
  readonly method: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Uint8Array | undefined;
  readonly signal: AbortSignal | undefined;
}

/** A response whose body is still to be read, by one of the two methods. Both throw if the body is cut off. */
export interface Incoming {
  readonly status: number;
  header(name: string): string | undefined;
  text(): Promise<string>;
  /** Leaving the loop early closes the connection. */
  chunks(): AsyncIterable<Uint8Array>;
  /** Closes the connection in place of reading the body. */
  cancel(): void;
}

/** Makes one request, follows no redirect, and resolves as soon as the response begins. */
export type Transport = (url: string, request: Outgoing) => Promise<Incoming>;
