const ROUNDS = 5;

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Runs each contender once a round, so that a slow period of the machine affects all of them alike. */
export async function interleave<Name extends string, Figure>(
  rounds: number,
  contenders: Record<Name, (round: number) => Figure | Promise<Figure>>,
): Promise<Record<Name, Figure[]>> {
  const figures = {} as Record<Name, Figure[]>;
  for (let round = 0; round < rounds; round++) {
    for (const name in contenders) (figures[name] ??= []).push(await contenders[name](round));
  }
  return figures;
}

export function cpuNs(run: () => void): number {
  const before = process.cpuUsage();
  run();
  const { user, system } = process.cpuUsage(before);
  return (user + system) * 1000;
}

export function linesOf(body: Buffer): string[] {
  return body.toString().trimEnd().split("\n");
}

/** Strings are made outside the timing, a body at a time: millions of live ones would slow every garbage collection. */
export function timeParsing(bodies: readonly Buffer[]): number {
  let total = 0;
  for (const body of bodies) {
    const lines = linesOf(body);
    total += cpuNs(() => lines.forEach((line) => JSON.parse(line)));
  }
  return total;
}

/**
 * Prints each contender's CPU time per event, and its speed relative to the first. Sets exit code 1 if a speed is below
 * `ratioMin`.
 */
export async function compare(
  events: number,
  ratioMin: number,
  contenders: Record<string, (round: number) => number | Promise<number>>,
): Promise<void> {
  const times = Object.values(await interleave(ROUNDS, contenders)).map((each) =>
    each.map((ns) => ns / events),
  );
  const medians = times.map(median);

  console.log(`${events} events, CPU time, median of ${ROUNDS} rounds`);
  for (const [index, name] of Object.keys(contenders).entries()) {
    const ratio = medians[0]! / medians[index]!;
    const tooSlow = index > 0 && ratio < ratioMin;
    const figures = `${medians[index]!.toFixed(0).padStart(6)} ns an event  ${ratio.toFixed(2)}x  (rounds: ${times[index]!.map(Math.round).join(" ")})`;
    console.log(`${name.padEnd(22)}${figures}${tooSlow ? `  below the target of ${ratioMin}x` : ""}`);
    if (tooSlow) process.exitCode = 1;
  }
}
