const ENTRIES_MAX = 64;

/**
 * Samples in time order, in bounded memory. Old samples are thinned out, so that a reader which is any distance
 * behind finds one within a fraction of that distance.
 */
export class Timeline<Sample extends { readonly time: number }> {
  readonly #samples: Sample[] = [];

  push(sample: Sample): void {
    const samples = this.#samples;
    if (samples.push(sample) <= ENTRIES_MAX) return;
    const gapLeft = (index: number): number =>
      (samples[index + 1]!.time - samples[index - 1]!.time) / (sample.time - samples[index]!.time + 1);
    let leastMissed = 1;
    for (let index = 2; index < ENTRIES_MAX; index++)
      if (gapLeft(index) < gapLeft(leastMissed)) leastMissed = index;
    samples.splice(leastMissed, 1);
  }

  newest(accepts: (sample: Sample) => boolean = () => true): Sample | undefined {
    return this.#samples.findLast(accepts);
  }
}
