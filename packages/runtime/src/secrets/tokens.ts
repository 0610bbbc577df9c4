import { createHash, timingSafeEqual } from "node:crypto";
import { type Logger, SketchdError } from "@sketchd/core";
import { type AuthSettings, TOKEN_TWICE } from "../config/schema.ts";
import { TokenFile } from "./token-file.ts";

const RIGHTS = ["read", "write", "cluster"] as const;

/** The permission that a token grants, or that a call needs. */
export type Right = (typeof RIGHTS)[number];

/** What one token allows. A connection that has logged in holds it, and so sees the token's removal. */
export interface Grant {
  /** Unset once the token has been removed, or moved to another setting. */
  readonly right: Right | undefined;
}

interface KnownToken {
  /** Digests are compared, so that a comparison takes constant time whatever the tokens' lengths. */
  readonly digest: Buffer;
  readonly grant: { right: Right | undefined };
}

function digestOf(token: string | Uint8Array): Buffer {
  return createHash("sha256").update(token).digest();
}

/** `write` includes `read`. The cluster token grants only the mergers' internal API, which no other token grants. */
export function allows(held: Right, needed: Right): boolean {
  return held === needed || (held === "write" && needed === "read");
}

/** The tokens that a process accepts at present. */
export class Tokens {
  readonly #entries: (readonly [Right, string | TokenFile])[];
  readonly #listeners: (() => void)[] = [];
  #known = new Map<string, KnownToken>();
  #clusterToken: string | undefined;

  /** The files of the `needed` rights must exist. Others may be missing, so that all roles can share a configuration. */
  constructor(auth: AuthSettings, needed: readonly Right[]) {
    this.#entries = RIGHTS.flatMap((right) =>
      (auth[`${right}Token`] ?? []).map((entry, index, { length }) => {
        if (typeof entry === "string") return [right, entry] as const;
        const setting = `auth.${right}Token${length > 1 ? `.${index}` : ""}`;
        return [right, new TokenFile(setting, entry.file, !needed.includes(right))] as const;
      }),
    );
    if (this.#combine().length > 0) throw new SketchdError("bad_config", `auth ${TOKEN_TWICE}`);
  }

  /** The token to send to mergers. */
  get clusterToken(): string | undefined {
    return this.#clusterToken;
  }

  /** Undefined for a wrong token. */
  grantOf(token: string | Uint8Array): Grant | undefined {
    const digest = digestOf(token);
    let found: Grant | undefined;
    for (const known of this.#known.values()) if (timingSafeEqual(known.digest, digest)) found = known.grant;
    return found;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Each file keeps its own last good value, so that a bad one doesn't delay a removal from another. */
  async reload(log: Logger): Promise<void> {
    for (const [, entry] of this.#entries) {
      if (typeof entry === "string" || !(await entry.files.reload(log))) continue;
      const settings = this.#combine();
      if (settings.length > 0)
        log.warn({ settings }, "a token is in several settings, and gains no right until it is in only one");
      for (const listener of this.#listeners) listener();
    }
  }

  /** Returns the settings that share a token. */
  #combine(): string[] {
    const clashing = new Set<string>();
    const listed = this.#entries.flatMap(([right, entry]) =>
      (typeof entry === "string" ? [entry] : entry.tokens).map((token) => ({ token, right })),
    );
    const next = new Map<string, KnownToken>();
    for (const token of new Set(listed.map(({ token }) => token))) {
      const rights = new Set(listed.filter((each) => each.token === token).map(({ right }) => right));
      const known = this.#known.get(token);
      if (known && rights.has(known.grant.right!)) next.set(token, known);
      else if (rights.size === 1)
        next.set(token, { digest: digestOf(token), grant: { right: [...rights][0] } });
      if (rights.size > 1) for (const right of rights) clashing.add(`auth.${right}Token`);
    }
    for (const [token, known] of this.#known) if (next.get(token) !== known) known.grant.right = undefined;
    this.#known = next;
    this.#clusterToken = listed.find(
      ({ token, right }) => right === "cluster" && next.get(token)?.grant.right === right,
    )?.token;
    return [...clashing];
  }
}
