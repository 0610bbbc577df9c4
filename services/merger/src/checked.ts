import { messageOf, SketchdError } from "@sketchd/core";

/** Turns whatever `decode` throws into `bad_request`, since the caller sent the bytes. */
export function checked<Result>(decode: () => Result): Result {
  try {
    return decode();
  } catch (cause) {
    throw new SketchdError("bad_request", messageOf(cause), { cause });
  }
}
