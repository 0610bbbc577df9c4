type SketchErrorCode = "damaged" | "incompatible" | "bad_option" | "too_large";

/** Reports invalid bytes, incompatible sketches, or a value or size out of range. No sketch has been modified. */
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
