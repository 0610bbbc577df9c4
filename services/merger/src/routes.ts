import { quotas, TimeSlice } from "@sketchd/async";
import {
  asBackup,
  checkCells,
  decodeDelta,
  decodeVersioned,
  hasCode,
  LIMITS,
  type Logger,
  PROTOBUF_TYPE,
  SELECTIONS_MAX,
  type Shards,
  SHARDS_PATH,
  SketchdError,
  sketchType,
  unpackCommands,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { acceptBodies, sendBackup } from "@sketchd/runtime";
import type { FastifyPluginCallback, FastifyReply } from "fastify";
import { checked } from "./checked.ts";
import type { Merger } from "./merger.ts";

const NOTHING = new Uint8Array();
const READS = ["select", "selectMany", "execute"];

/** With `mayUseStandby`, a standby answers a read of a shard that the merger doesn't serve. */
type Method = (shard: number, body: Uint8Array, mayUseStandby: boolean) => Promise<Uint8Array>;

/** Serves the `Shards` port over HTTP, for query processes. */
export const mergerRoutes: FastifyPluginCallback<{ shards: Merger; log: Logger }> = (
  server,
  { shards, log },
  done,
) => {
  const methods: Record<Exclude<keyof Shards, "dump"> | "selectMany", Method> = {
    async select(shard, body, mayUseStandby) {
      const selection = checked(() => decodeVersioned(pb.Selection, body, "the selection"));
      return pb.ShardResult.encode(
        await (mayUseStandby ? shards.standby : shards).select(shard, selection),
      ).finish();
    },
    async selectMany(_shard, body, mayUseStandby) {
      const asked = checked(() => pb.Selections.decode(body));
      if (asked.shards.length > SELECTIONS_MAX)
        throw new SketchdError("bad_request", `a call may have ${SELECTIONS_MAX} selections at most`);
      const results = asked.shards.map(async (shard, index) =>
        mayUseStandby || shards.serves(shard)
          ? methods.select(shard, asked.selections[index]!, mayUseStandby).catch(() => NOTHING)
          : NOTHING,
      );
      return pb.ShardResults.encode({ results: await Promise.all(results) }).finish();
    },
    async union(shard, body) {
      const { deltas } = checked(() => pb.Write.decode(body));
      const slice = new TimeSlice();
      for (const delta of deltas) {
        checked(() => validateDelta(delta));
        if (slice.isOver) await slice.next();
      }
      await shards.union(shard, deltas);
      return NOTHING;
    },
    async execute(shard, body, mayUseStandby) {
      const commands = checked(() => unpackCommands(decodeVersioned(pb.KeyRequest, body, "the commands")));
      return pb.KeyResponse.encode({
        replies: await (mayUseStandby ? shards.standby : shards).execute(shard, commands),
      }).finish();
    },
    status: async (shard) => pb.ShardStatus.encode(await shards.status(shard)).finish(),
  };

  const accepted = { mediaTypes: [PROTOBUF_TYPE], quota: quotas.calls, limitBytes: Infinity };
  acceptBodies(server, accepted, (body) => body.take());
  for (const [name, method] of Object.entries(methods)) {
    server.post<{ Params: { shard: string }; Querystring: { standby?: string }; Body: Buffer | undefined }>(
      `${SHARDS_PATH}/:shard/${name}`,
      { config: { access: "cluster" } },
      async (request, reply) => {
        const shard = Number(request.params.shard);
        const mayUseStandby = request.query.standby === "1" && READS.includes(name);
        const mustWait = shards.restores(shard) && !(mayUseStandby && shards.standsBy(shard));
        if (name !== "selectMany" && mustWait) return sendRestoring(reply, shard);
        try {
          const answer = await method(shard, request.body ?? NOTHING, mayUseStandby);
          return reply.type(PROTOBUF_TYPE).send(answer);
        } catch (error) {
          if (!hasCode(error, "not_found")) throw error;
          // The sketch was dropped. A 404 would not say so, since any process that is no merger answers with one.
          return reply.code(410).send({ code: error.code, detail: error.message });
        }
      },
    );
  }
  server.post<{ Params: { shard: string } }>(
    `${SHARDS_PATH}/:shard/dump`,
    { config: { access: "cluster" } },
    async (request, reply) => {
      const shard = Number(request.params.shard);
      if (shards.restores(shard)) return sendRestoring(reply, shard);
      return sendBackup(reply, log, (signal) => asBackup({}, shards.dump(shard, signal)));
    },
  );
  done();
};

/** The caller waits for the restore, since a call that waited here would hold a connection of its pool. */
function sendRestoring(reply: FastifyReply, shard: number): FastifyReply {
  return reply.code(503).send({ code: "restoring", detail: `shard ${shard} is restoring` });
}

function validateDelta(delta: Uint8Array): void {
  if (delta.length > LIMITS.recordBytes) throw new Error(`a delta has over ${LIMITS.recordBytes} bytes`);
  const { sketches, keys } = decodeDelta(delta, "a delta");
  if (keys) throw new Error("commands on keys are no union");
  for (const { type, cells } of sketches) if (cells.length > 0) checkCells(sketchType(type), cells);
}
