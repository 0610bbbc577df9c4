type SketchErrorCode = "damaged" | "incompatible" | "bad_option" | "too_large";

/** Bytes that are no sketch, sketches that can't be combined, or a value or size out of range. Nothing has changed. */
export class SketchError extends Error {
  override readonly name = "SketchError";
  readonly code: SketchErrorCode;

  constructor(code: SketchErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function damaged(what: string, problem: string, options?: ErrorOptions): SketchError {
  return new SketchError("damaged", `damaged ${what}: ${problem}`, options);
}
