import { type Sketchd, type SketchdOptions, startSketchd } from "./sketchd.ts";

/** `startSketchd` for a suite, whose processes are all killed after each test. */
export function processesPerTest(): (command: string, options: SketchdOptions) => Promise<Sketchd> {
  const starts: Promise<Sketchd>[] = [];
  afterEach(() => Promise.allSettled(starts.splice(0).map(async (start) => (await start).kill())));
  return (command, options) => {
    starts.push(startSketchd(command, options));
    return starts.at(-1)!;
  };
}
