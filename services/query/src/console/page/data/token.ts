// The token lasts as long as the tab, and never enters the URL.
import { useLayoutEffect, useState } from "preact/hooks";

export type Access = "open" | "granted" | "needed" | "refused";

const KEY = "sketchd.token";

/** A browser that blocks storage throws at a touch of it. The token then lasts until a reload. */
function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

let token = withStorage((storage) => storage.getItem(KEY)) ?? undefined;
let announce: ((access: Access) => void) | undefined;

function store(next: string | undefined, access: Access): void {
  token = next;
  withStorage((storage) => (next ? storage.setItem(KEY, next) : storage.removeItem(KEY)));
  announce?.(access);
}

export function currentToken(): string | undefined {
  return token;
}

export function offerToken(text: string): void {
  store(text, "granted");
}

export function forgetToken(): void {
  store(undefined, "needed");
}

export function demandToken(): void {
  store(undefined, token ? "refused" : "needed");
}

export function useAccess(): Access {
  const [access, setAccess] = useState<Access>(token ? "granted" : "open");
  useLayoutEffect(() => void (announce = setAccess), []);
  return access;
}
