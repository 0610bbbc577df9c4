import { describeWith, startRedis } from "@sketchd/test/support";
import fc from "fast-check";
import { hashKeys, Hll } from "../index.ts";
import { damageTo, fingerprint, sketchError, unlessDamaged } from "../testing/bytes.ts";
import { numberedKeys, randomHashes } from "../testing/random.ts";

function ofKeys(keys) {
  return Hll.decode(Hll.encodeHashes(14, hashKeys(keys)));
}

function valueOf(encoding, body) {
  return Buffer.concat([Buffer.from("HYLL"), Buffer.of(encoding), Buffer.alloc(11), Buffer.from(body)]);
}

describeWith(["redis-server"], "against Redis", () => {
  let redis;
  beforeAll(async () => (redis = await startRedis()));
  afterAll(() => redis.stop());

  async function pfadd(name, keys) {
    await redis.client.pfadd(name);
    for (let at = 0; at < keys.length; at += 10_000)
      await redis.client.pfadd(name, keys.slice(at, at + 10_000));
  }

  /** PFDEBUG turns the value dense as it reads it. */
  const registersIn = async (name) =>
    fingerprint(Uint8Array.from(await redis.client.call("PFDEBUG", "GETREG", name)));

  test.each([0, 1, 2, 100, 1000, 1700, 4096, 4100, 50_000, 1_000_000])(
    "%i keys go both ways",
    async (count) => {
      const keys = numberedKeys(`ü${count}:`, count);
      const sketch = ofKeys(keys);
      await pfadd(`theirs${count}`, keys);
      await redis.client.set(`ours${count}`, Buffer.from(sketch.toRedis()));

      const imported = Hll.fromRedis(await redis.client.getBuffer(`theirs${count}`));
      const theirCount = await redis.client.pfcount(`theirs${count}`);
      expect(imported.estimate().count).toBe(theirCount);
      expect(fingerprint(imported.toRedis())).toBe(fingerprint(sketch.toRedis()));
      expect(await redis.client.pfcount(`ours${count}`)).toBe(theirCount);
      expect(await registersIn(`ours${count}`)).toBe(await registersIn(`theirs${count}`));
    },
  );

  test("Redis can add to an export, and a union with an import counts as Redis does", async () => {
    const [early, late] = [numberedKeys("early", 300), numberedKeys("late", 90_000)];
    await redis.client.set("both", Buffer.from(ofKeys(early).toRedis()));
    const union = ofKeys(late);
    union.union(Hll.fromRedis(await redis.client.getBuffer("both")));
    await pfadd("both", late);
    expect(Hll.decode(union.encode()).estimate().count).toBe(await redis.client.pfcount("both"));
  });

  test("ranks too high for the sparse encoding, up to the top one, count as in Redis", async () => {
    const sketch = new Hll();
    sketch.addHashes(randomHashes(1, 50_000));
    sketch.addHashes(Uint32Array.from({ length: 16_000 }, (_, i) => (i % 2 === 0 ? i : (i % 3) << 9)));
    await redis.client.set("high", Buffer.from(sketch.toRedis()));
    expect(Hll.fromRedis(sketch.toRedis()).estimate().count).toBe(await redis.client.pfcount("high"));
  });
});

test("one key with a high rank is exported dense", () => {
  const sketch = new Hll();
  sketch.addHashes(Uint32Array.of(5, 1 << 20));
  expect(sketch.toRedis()).toHaveLength(12_304);
});

test("a small value stays small, at every rank", () => {
  for (let bit = 14n; bit <= 64n; bit++) {
    const sketch = new Hll();
    sketch.addHashes(new Uint32Array(BigUint64Array.of((1n << bit) | 16_383n).buffer));
    const encoded = Hll.fromRedis(sketch.toRedis()).encode();
    expect(encoded.length).toBeLessThan(16);
    expect(fingerprint(Hll.decode(encoded).toRedis())).toBe(fingerprint(sketch.toRedis()));
  }
});

test("a union of small sketches counts as Redis does if one is imported", () => {
  const [ours, theirs] = [ofKeys(numberedKeys("a", 1500)), ofKeys(numberedKeys("b", 1500))];
  ours.union(Hll.fromRedis(theirs.toRedis()).encode());
  expect(ours.encode().length).toBeLessThan(13_000);
  expect(Hll.decode(ours.encode()).estimate().count).toBe(Hll.fromRedis(ours.toRedis()).estimate().count);
});

test("wouldRaise tells whether Redis's value would change, for few hashes and for many", () => {
  const keys = numberedKeys("", 3500);
  const sketch = ofKeys(keys.slice(0, 3000));
  const seen = new Set();
  for (const key of keys.slice(2950)) {
    const [before, said] = [fingerprint(sketch.toRedis()), sketch.wouldRaise(hashKeys([keys[0], key]))];
    expect(sketch.wouldRaise(hashKeys(Array(20).fill(key)))).toBe(said);
    sketch.add(key);
    expect(fingerprint(sketch.toRedis()) !== before).toBe(said);
    seen.add(said);
  }
  expect(seen.size).toBe(2);
});

test("wouldRaise follows a sketch from empty to dense, through counts and unions", () => {
  const sketch = new Hll(10);
  const ranks = new Uint8Array(1024);
  const raise = (key) => {
    const [low] = hashKeys([key]);
    const rank = 32 - Math.clz32((low >>> 10) & -(low >>> 10));
    return rank > ranks[low & 1023] && (ranks[low & 1023] = rank) > 0;
  };
  for (const [index, key] of numberedKeys("", 1000).entries()) {
    const again = `${index >> 1}`;
    for (const each of [key, again]) {
      expect(sketch.wouldRaise(hashKeys([each]))).toBe(raise(each));
      sketch.add(each);
    }
    if (index % 97 === 96) sketch.estimate();
    if (index % 31 !== 30) continue;
    raise(`other ${index}`);
    sketch.union(Hll.encodeHashes(10, hashKeys([`other ${index}`])));
  }
});

test("an empty value leaves a small count exact", () => {
  const sketch = ofKeys(numberedKeys("", 241));
  sketch.union(Hll.fromRedis(valueOf(1, [0x7f, 0xff])));
  expect(sketch.estimate()).toEqual({ count: 241, lower: 241, upper: 241 });
});

test("only precision 14 can be exported", () => {
  expect(() => new Hll(12).toRedis()).toThrow(sketchError("incompatible", /precision 14/));
});

test.each([
  ["text", Buffer.from("not a HyperLogLog value"), /HYLL/],
  ["a short header", Buffer.from("HYLL"), /HYLL/],
  ["an unknown encoding", valueOf(2, []), /encoding is 2/],
  ["runs that total 16,385", valueOf(1, [0x7f, 0xff, 0x80]), /more than 16384/],
  ["runs that total 16,383", valueOf(1, [0x7f, 0xfe]), /16383 registers/],
  ["half a run", valueOf(1, [0x7f]), /cut short/],
  ["too few dense bytes", valueOf(0, Buffer.alloc(12_287)), /12287 bytes/],
  ["an impossible rank", valueOf(0, Buffer.alloc(12_288, 0xff)), /rank 63/],
])("%s is refused", (_, value, problem) => {
  expect(() => Hll.fromRedis(value)).toThrow(sketchError("damaged", problem));
});

test("changed bytes are refused, or are a sketch that can be stored", () => {
  const samples = [1, 200, 9000].map((count) => ofKeys(numberedKeys("", count)).toRedis());
  fc.assert(
    fc.property(damageTo(samples), (bytes) => {
      const sketch = unlessDamaged(() => Hll.fromRedis(bytes));
      if (sketch) expect(Hll.decode(sketch.encode()).estimate()).toEqual(sketch.estimate());
    }),
    { seed: 1, numRuns: 500 },
  );
});
