import { Kernel } from "./kernel.ts";

let kernel: Kernel | undefined;

/** Normalizes a JSON number literal as a group or `where` value: 1.50 gives "1.5". Undefined if it has no such text. */
export function numberValue(literal: string): string | undefined {
  kernel ??= new Kernel();
  const length = kernel.exports.readNumber(...kernel.loadText(literal));
  return length === 0 ? undefined : kernel.text(kernel.exports.numberStart(), length);
}

/** Normalizes a JSON number literal as a key: 42.0 and 4.2e1 give "42". Undefined unless it is a whole number. */
export function numberKey(literal: string): string | undefined {
  const text = numberValue(literal);
  return text?.includes(".") ? undefined : text;
}
