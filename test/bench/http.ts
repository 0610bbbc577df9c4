// Standalone ingest over HTTP, beside JSON.parse.
// Usage: tsx test/bench/http.ts [EVENTS] [EVENTS_PER_POST]
import { compare, ROUNDS } from "./measure.ts";
import { withPosting } from "./posting.ts";

const [count = 2_000_000, perPost = 100_000] = process.argv.slice(2).map(Number);

await withPosting({ count, perPost, rounds: ROUNDS }, ({ parse, post }) =>
  compare(count, 1, { "JSON.parse alone": parse, [`posts of ${perPost}`]: post }),
);
