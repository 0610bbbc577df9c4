// Looks any number of keys up, in parts that the server accepts.
import type { ContainsAnswer } from "./answers.ts";
import { badRequest, isTooLarge, SketchdError } from "./errors.ts";
import { toJson } from "./json.ts";
import type { Key } from "./options.ts";

/** The server's limits are 100,000 keys and 8 MiB, and a character may take three bytes. */
const PART = { keys: 100_000, chars: Math.floor((8 * 2 ** 20) / 3) };

export async function lookUpInParts(
  keys: readonly Key[],
  question: object,
  send: (json: string) => Promise<ContainsAnswer>,
): Promise<ContainsAnswer> {
  const given: unknown = keys;
  if (!Array.isArray(given)) throw badRequest("keys must be an array");
  const answers: ContainsAnswer[] = [];
  for (let [at, size] = [0, PART.keys]; at < keys.length || answers.length === 0;) {
    const part = keys.length <= size ? keys : keys.slice(at, at + size);
    // A bigint's text is the same key, and is faster both to write and to parse.
    const json = toJson({ ...question, keys: typeof part[0] === "bigint" ? part.map(withoutBigint) : part });
    if (json.length > PART.chars && part.length > 1) {
      size = Math.max(1, Math.floor((0.9 * part.length * PART.chars) / json.length));
      continue;
    }
    try {
      const answer = await send(json);
      if (answer.present.length !== part.length)
        throw new SketchdError(
          "bad_answer",
          `the answer is for ${answer.present.length} of ${part.length} keys`,
        );
      answers.push(answer);
      at += part.length;
    } catch (error) {
      // A key counts once for each group that it is looked up in, and the server's memory may be small.
      if (!isTooLarge(error) || part.length < 2) throw error;
      size = Math.ceil(part.length / 2);
    }
  }
  if (answers.length === 1) return answers[0]!;
  return { ...answers.reduce(weakest), present: answers.flatMap(({ present }) => present) };
}

function withoutBigint(key: Key): Key {
  return typeof key === "bigint" ? String(key) : key;
}

/** Claims only what is true of both answers. The server's times all have one format, so they compare as text. */
function weakest(a: ContainsAnswer, b: ContainsAnswer): ContainsAnswer {
  const both = {
    ...a,
    ...b,
    errorRate: Math.max(a.errorRate, b.errorRate),
    complete: a.complete && b.complete,
  };
  if (a.asOf < b.asOf) both.asOf = a.asOf;
  // A relative bound may move on to the next window between two parts.
  if (a.from && b.from && a.from > b.from) both.from = a.from;
  if (a.to && b.to && a.to < b.to) both.to = a.to;
  if (a.gap && b.gap && a.gap.offsets > b.gap.offsets) both.gap = a.gap;
  if (a.gaps && b.gaps)
    both.gaps = [...new Map([...a.gaps, ...b.gaps].map((gap) => [JSON.stringify(gap), gap])).values()];
  if (a.peers && b.peers) {
    both.peers = { ...a.peers, ...b.peers };
    for (const [region, asOf] of Object.entries(a.peers))
      if ((asOf ?? "") < (both.peers[region] ?? "")) both.peers[region] = asOf;
  }
  return both;
}
