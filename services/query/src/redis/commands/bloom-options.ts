// The options of BF.RESERVE and BF.INSERT, with RedisBloom's defaults and ranges.
import type { pb } from "@sketchd/proto";
import { RedisError, syntaxError, wrongArity } from "../errors.ts";
import { decimalOf, integerOf, lowerCase, type Word } from "../words.ts";

type Filter = pb.BloomInfo.$Properties;

export const DEFAULT_FILTER = { capacity: 100, errorRate: 0.01, expansion: 2 } as const;

const CAPACITY_MAX = 2 ** 30;
const EXPANSION_MAX = 32_768;
/** The lowest rate that a filter accepts. Its 64-bit hashes collide far more often, so a lower one gains nothing. */
const ERROR_RATE_MIN = 1e-30;

export function reservedFilterOf([rateWord, capacityWord, ...words]: readonly Word[]): Filter {
  const errorRate = errorRateOf(
    rateWord!,
    "ERR bad error rate",
    "ERR error rate must be in the range (0.000000, 1.000000)",
  );
  const capacity = integerIn(capacityWord!, [1, CAPACITY_MAX], "ERR bad capacity", "capacity");
  let expansion: number | undefined;
  let mayGrow = true;
  for (let at = 0; at < words.length; at++) {
    const option = lowerCase(words[at]!);
    if (option === "nonscaling") mayGrow = false;
    else if (option !== "expansion") throw syntaxError();
    else if (++at === words.length) throw new RedisError("ERR no expansion");
    else expansion = integerIn(words[at]!, [0, EXPANSION_MAX], "ERR bad expansion", "expansion");
  }
  if (!mayGrow && expansion) throw new RedisError("Nonscaling filters cannot expand");
  return { errorRate, capacity, expansion: mayGrow ? (expansion ?? DEFAULT_FILTER.expansion) : 0 };
}

/** NOCREATE leaves `filter` unset. */
export function insertOptionsOf(words: readonly Word[]): { items: Word[]; filter: Filter | undefined } {
  const given: Filter = {};
  let [mayCreate, mayGrow] = [true, true];
  let at = 0;
  const next = (): Word => {
    if (at === words.length) throw wrongArity("bf.insert");
    return words[at++]!;
  };
  for (let option = lowerCase(next()); option !== "items"; option = lowerCase(next())) {
    if (option === "nocreate") mayCreate = false;
    else if (option === "nonscaling") mayGrow = false;
    else if (option === "error") given.errorRate = errorRateOf(next(), "Bad error rate");
    else if (option === "capacity") given.capacity = integerIn(next(), [1, CAPACITY_MAX], "Bad capacity");
    else if (option === "expansion") given.expansion = integerIn(next(), [0, EXPANSION_MAX], "Bad expansion");
    else throw new RedisError("Unknown argument received");
  }
  if (at === words.length) throw wrongArity("bf.insert");
  if (!mayCreate && (given.capacity || given.errorRate)) {
    throw new RedisError("ERR NOCREATE cannot be used together with CAPACITY or ERROR");
  }
  if (!mayGrow) given.expansion = 0;
  return { items: words.slice(at), filter: mayCreate ? { ...DEFAULT_FILTER, ...given } : undefined };
}

function errorRateOf(word: Word, message: string, outOfRange = message): number {
  const rate = decimalOf(word, message);
  if (rate > 0 && rate < 1) return Math.max(rate, ERROR_RATE_MIN);
  throw new RedisError(outOfRange);
}

/** If `name` is given, a number that is out of range gets its own error message. */
function integerIn(word: Word, [least, most]: [number, number], message: string, name?: string): number {
  const number = Number(integerOf(word, message));
  if (number >= least && number <= most) return number;
  throw new RedisError(name ? `ERR ${name} must be in the range [${least}, ${most}]` : message);
}
