import { Readable } from "node:stream";
import { Catalog } from "@sketchd/core";
import { count, EventIngester } from "@sketchd/query";
import { createLogger, parseConfig } from "@sketchd/runtime";
import { tempDir } from "@sketchd/test/support";
import { Registry } from "prom-client";
import { withLifetime } from "./lifetime.ts";
import { withLocalMerger } from "./local-merger.ts";
import { openStandalone } from "./standalone-backend.ts";

test("a question that names an offset waits until the shard has applied the deltas before it", async () => {
  const sketches = { users: { source: "clicks", type: "hll", key: "user" } };
  const config = parseConfig(JSON.stringify({ sources: { clicks: {} }, sketches }), "test");
  const [{ layout }, log, registry] = [config, createLogger("test", "silent"), new Registry()];
  let counts;
  await withLifetime(log, async (lifetime) => {
    const backend = await openStandalone(config, tempDir(), log, lifetime);
    const catalog = new Catalog(backend.catalog, backend.deltas);
    const [sketch] = await catalog.declare(config, lifetime.signal);
    const options = { layout, sketches: [sketch], registry, log };
    await withLocalMerger(backend, { ...options, catalog }, lifetime.signal, async (shards) => {
      const cluster = { ...options, shards };
      const { offset } = await shards.status(0);
      const ask = (end) =>
        count(cluster, sketch, { where: new Map(), by: [], appliedOffsets: new Map([[0, end]]) });
      const waiting = ask(offset + 1);
      const before = await ask(offset);
      await new EventIngester(cluster, sketch.source).post(
        Readable.from([{ bytes: Buffer.from('{"user":"ada"}\n') }]),
      );
      counts = [before.count, (await waiting).count];
    });
  });
  expect(counts).toEqual([0, 1]);
});
