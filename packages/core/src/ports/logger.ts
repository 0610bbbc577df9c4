const THROTTLE_PERIOD_MS = 10_000;
const LINES_PER_PERIOD = 5;

type LogMethod = (fields: object, message: string) => void;

/** The part of pino that the ports' implementations use. */
export interface Logger {
  readonly debug: LogMethod;
  readonly info: LogMethod;
  readonly warn: LogMethod;
  readonly error: LogMethod;
}

/**
 * Logs at most a few lines for each message every ten seconds. The next line that passes says how many were
 * `suppressed`. Messages must be constants; whatever varies belongs in the fields.
 */
export function throttled(log: Logger): Logger {
  const periods = new Map<string, { start: number; lines: number }>();
  const method = (level: keyof Logger): LogMethod => {
    return (fields, message) => {
      const now = performance.now();
      const period = periods.get(message);
      if (period && now - period.start < THROTTLE_PERIOD_MS) {
        if (++period.lines <= LINES_PER_PERIOD) log[level](fields, message);
        return;
      }
      periods.set(message, { start: now, lines: 1 });
      const suppressed = (period?.lines ?? 0) - LINES_PER_PERIOD;
      log[level](suppressed > 0 ? { ...fields, suppressed } : fields, message);
    };
  };
  return { debug: method("debug"), info: method("info"), warn: method("warn"), error: method("error") };
}
