import { readFile } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { sleep } from "@sketchd/async";
import { type Logger, messageOf } from "@sketchd/core";

/** A change must last this long, so that a file isn't taken while it is being written, nor a set during a swap. */
const SETTLE_MS = 250;

/** A file's text, or the code of the error that kept it from being read. */
export type Contents = string | { readonly code: string | undefined };

/**
 * Files that are read again, and change together. They are compared by content, since Kubernetes replaces them by
 * swapping a symlink further up their path, which a watch on the file doesn't report.
 */
export class SecretFiles {
  readonly #setting: string;
  readonly #paths: readonly string[];
  readonly #take: (texts: string[]) => void;
  #seen: readonly Contents[];

  /** `take` puts new texts to use, or throws an error that says why not. That error must not quote them. */
  constructor(
    setting: string,
    paths: readonly string[],
    seen: readonly Contents[],
    take: (texts: string[]) => void,
  ) {
    this.#setting = setting;
    this.#paths = paths;
    this.#seen = seen;
    this.#take = take;
  }

  /** Resolves whether new contents were taken. Each change is logged once, whether it is taken or refused. */
  async reload(log: Logger): Promise<boolean> {
    const contents = await this.#read();
    if (isDeepStrictEqual(contents, this.#seen)) return false;
    await sleep(SETTLE_MS);
    if (!isDeepStrictEqual(contents, await this.#read())) return false;
    this.#seen = contents;
    const setting = this.#setting;
    try {
      this.#take(contents.map(textOf));
    } catch (error) {
      log.warn({ setting, reason: messageOf(error) }, "ignored a changed file, and kept the last good value");
      return false;
    }
    log.info({ setting }, "reloaded a changed file");
    return true;
  }

  #read(): Promise<Contents[]> {
    return Promise.all(
      this.#paths.map((path) =>
        readFile(path, "utf8").catch(({ code }: NodeJS.ErrnoException) => ({ code })),
      ),
    );
  }
}

/** The error leaves out the path, since a secret may have been put in its place by mistake. */
export function textOf(contents: Contents): string {
  if (typeof contents === "string") return contents;
  throw new Error(`cannot be read: ${contents.code}`);
}
