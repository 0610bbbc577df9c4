// The token lasts as long as the tab, and never enters the URL.
import { useLayoutEffect, useState } from "preact/hooks";

export type Access = "open" | "granted" | "needed" | "refused";

const KEY = "sketchd.token";

/** A browser that blocks storage throws on any access to it. The token then lasts only until a reload. */
function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

let token = withStorage((storage) => storage.getItem(KEY)) ?? undefined;
let onAccessChange: ((access: Access) => void) | undefined;

function store(next: string | undefined, access: Access): void {
  token = next;
  withStorage((storage) => (next ? storage.setItem(KEY, next) : storage.removeItem(KEY)));
  onAccessChange?.(access);
}

export function currentToken(): string | undefined {
  return token;
}

export function submitToken(text: string): void {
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
  useLayoutEffect(() => void (onAccessChange = setAccess), []);
  return access;
}
