import { once } from "node:events";
import { createServer } from "node:net";
import Encoder from "kafkajs/src/protocol/encoder.js";
import { connectKafka } from "../index.ts";

const [METADATA, API_VERSIONS, UNSUPPORTED_VERSION] = [3, 18, 35];
const quiet = { debug() {}, info() {}, warn() {}, error() {} };

/** Like a broker, it answers ApiVersions, and hangs up on a request that it doesn't know. */
function brokerWith(errorCode: number, range?: number[]) {
  return createServer((socket) =>
    socket
      .on("error", () => {})
      .on("data", (request) => {
        if (request.readInt16BE(4) !== API_VERSIONS) return socket.destroy();
        const body = new Encoder().writeInt32(request.readInt32BE(8)).writeInt16(errorCode);
        body.writeInt32(range ? 1 : 0);
        if (range) body.writeInt16(METADATA).writeInt16(range[0]).writeInt16(range[1]);
        socket.write(new Encoder().writeBytes(body.writeInt32(0).buffer).buffer);
      }),
  );
}

test.each([
  [0, [0, 11], "12 of the Metadata API (it has 0 to 11); sketchd needs Kafka 3.1 or later"],
  [0, undefined, "12 of the Metadata API (it has none); sketchd needs Kafka 3.1 or later"],
  [0, [13, 15], "12 of the Metadata API (it has 13 to 15); it is too new for this sketchd"],
  [UNSUPPORTED_VERSION, undefined, "2 of the ApiVersions API; sketchd needs Kafka 3.1 or later"],
])("a broker with error code %i and Metadata versions %j fails the start", async (code, range, text) => {
  const server = brokerWith(code, range);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const broker = `127.0.0.1:${server.address().port}`;
  const connecting = connectKafka({ brokers: [broker], prefix: "p", shards: 1 }, quiet);
  await expect(connecting.finally(() => server.close())).rejects.toMatchObject({
    code: "bad_config",
    message: `Can't connect to Kafka at ${broker}: it lacks version ${text}`,
  });
});
