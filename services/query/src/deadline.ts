import { SketchdError } from "@sketchd/core";

/** Stops waiting for `work`, which may go on. */
export async function within<Result>(ms: number, who: string, work: Promise<Result>): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new SketchdError("unavailable", `${who} did not answer within ${ms} ms`));
    }, ms);
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}
