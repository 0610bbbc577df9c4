// The offsets that resets have skipped in one input, as sorted ranges [from, to).
import type { pb } from "@sketchd/proto";

type Ranges = readonly pb.OffsetRange.$Properties[];

export function isSkipped(ranges: Ranges, offset: number): boolean {
  return ranges.some(({ from, to }) => (from ?? 0) <= offset && offset < to!);
}

/** The ranges without the offsets [from, to). */
export function without(ranges: Ranges, from: number, to: number): pb.OffsetRange.$Properties[] {
  return ranges
    .flatMap((range) => [
      { from: range.from ?? 0, to: Math.min(range.to!, from) },
      { from: Math.max(range.from ?? 0, to), to: range.to! },
    ])
    .filter((range) => range.from < range.to);
}
