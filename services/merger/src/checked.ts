import { messageOf, SketchdError } from "@sketchd/core";

/** Whatever `decode` throws is the fault of whoever sent the bytes. */
export function checked<Result>(decode: () => Result): Result {
  try {
    return decode();
  } catch (cause) {
    throw new SketchdError("bad_request", messageOf(cause), { cause });
  }
}
