import Encoder from "kafkajs/src/protocol/encoder.js";
import { metadata } from "./codecs.ts";

const TOPIC_ID = Buffer.alloc(16, 7);

/** A Metadata 12 response, in which every structure ends with tagged fields of these sizes. */
function metadataResponse(brokerIds: number[], fieldSizes: number[]): Buffer {
  const out = new Encoder();
  const endStructure = () => {
    out.writeUVarInt(fieldSizes.length);
    fieldSizes.forEach((size, tag) =>
      out
        .writeUVarInt(1000 + tag)
        .writeUVarInt(size)
        .writeBuffer(Buffer.alloc(size, 0xff)),
    );
  };
  const array = (items, write) => {
    out.writeUVarInt(items.length + 1);
    for (const item of items) endStructure(write(item));
  };

  endStructure();
  out.writeInt32(0);
  array(brokerIds, (id) =>
    out.writeInt32(id).writeUVarIntString(`host${id}`).writeInt32(9092).writeUVarIntString("rack"),
  );
  out.writeUVarIntString("cluster").writeInt32(2);
  array(["a", "b"], (name) => {
    out.writeInt16(0).writeUVarIntString(name).writeBuffer(TOPIC_ID).writeBoolean(false);
    array([0, 1], (partition) => {
      out
        .writeInt16(0)
        .writeInt32(partition)
        .writeInt32(partition + 1)
        .writeInt32(40 + partition);
      // One replica, which is in sync, and none offline.
      out.writeUVarInt(2).writeInt32(1).writeUVarInt(2).writeInt32(1).writeUVarInt(1);
    });
    out.writeInt32(8);
  });
  endStructure();
  return out.buffer;
}

const decode = (bytes: Buffer) => metadata({}).response.decode(bytes);

test.each([[[]], [[1]], [[0]], [[3, 300]]])("Metadata is read past tagged fields of sizes %j", (sizes) => {
  const leaders = ["host1", "host2"].map((host) => ({ host, port: 9092 }));
  const topic = { id: TOPIC_ID.toString("base64url"), errorCode: 0, isInternal: false, operations: 8 };
  expect(decode(metadataResponse([1, 2], sizes))).toEqual({
    brokers: leaders.map((address, at) => ({ id: at + 1, ...address })),
    controller: leaders[1],
    topics: ["a", "b"].map((name) => ({ name, ...topic, leaders, epochs: [40, 41] })),
  });
});

test("Metadata that lists no broker is not believed", () => {
  expect(() => decode(metadataResponse([], []))).toThrow("no metadata yet");
});
