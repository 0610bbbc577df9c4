export const ROUNDS = 5;

export function cpuNs(run: () => void): number {
  const before = process.cpuUsage();
  run();
  const { user, system } = process.cpuUsage(before);
  return (user + system) * 1000;
}

export function linesOf(body: Buffer): string[] {
  return body.toString().trimEnd().split("\n");
}

/** Strings are made off the clock, a body at a time: millions kept alive would slow every garbage collection. */
export function timeParsing(bodies: readonly Buffer[]): number {
  let total = 0;
  for (const body of bodies) {
    const lines = linesOf(body);
    total += cpuNs(() => lines.forEach((line) => JSON.parse(line)));
  }
  return total;
}

/**
 * Prints each contender's CPU time an event, and its speed against the first. Sets exit code 1 if one is below
 * `ratioMin`. They take turns, so that a slow spell of the machine falls on all alike.
 */
export async function compare(
  events: number,
  ratioMin: number,
  contenders: Record<string, (round: number) => number | Promise<number>>,
): Promise<void> {
  const times = Object.values(contenders).map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, run] of Object.values(contenders).entries())
      times[index]!.push((await run(round)) / events);
  }
  const medians = times.map((each) => each.toSorted((a, b) => a - b)[ROUNDS >> 1]!);

  console.log(`${events} events, CPU time, median of ${ROUNDS} rounds`);
  for (const [index, name] of Object.keys(contenders).entries()) {
    const ratio = medians[0]! / medians[index]!;
    const tooSlow = index > 0 && ratio < ratioMin;
    const figures = `${medians[index]!.toFixed(0).padStart(6)} ns an event  ${ratio.toFixed(2)}x  (rounds: ${times[index]!.map(Math.round).join(" ")})`;
    console.log(`${name.padEnd(22)}${figures}${tooSlow ? `  below the target of ${ratioMin}x` : ""}`);
    if (tooSlow) process.exitCode = 1;
  }
}
