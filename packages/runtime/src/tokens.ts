import { createHash, timingSafeEqual } from "node:crypto";
import type { AuthSettings } from "./config/schema.ts";

/** The permission that a token grants, or that a call needs. */
export type Right = "read" | "write" | "cluster";

function digestOf(token: string | Uint8Array): Buffer {
  return createHash("sha256").update(token).digest();
}

/** `write` includes `read`. The cluster token grants only the mergers' internal API, which no other token grants. */
export function allows(held: Right, needed: Right): boolean {
  return held === needed || (held === "write" && needed === "read");
}

export class Tokens {
  /** The tokens' digests, so that a comparison takes constant time whatever the tokens' lengths. */
  readonly #known: (readonly [Right, Buffer])[];

  constructor({ readToken, writeToken, clusterToken }: AuthSettings) {
    const all = [
      ["read", readToken],
      ["write", writeToken],
      ["cluster", clusterToken],
    ] as const;
    this.#known = all.flatMap(([right, token]) => (token ? [[right, digestOf(token)] as const] : []));
  }

  /** Undefined for a wrong token. */
  rightOf(token: string | Uint8Array): Right | undefined {
    const digest = digestOf(token);
    return this.#known.filter(([, known]) => timingSafeEqual(known, digest))[0]?.[0];
  }
}
