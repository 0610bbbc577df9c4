type LogMethod = (fields: object, message: string) => void;

/** The part of pino that the ports' implementations use. */
export interface Logger {
  readonly debug: LogMethod;
  readonly info: LogMethod;
  readonly warn: LogMethod;
  readonly error: LogMethod;
}
