import { startKafka } from "../../support/index.ts";
import { STEADY_COMPILERS } from "./programs.ts";

export function startBroker(directory: string): ReturnType<typeof startKafka> {
  return startKafka({
    // Unlike the tests' broker, this one uses the optimizing compiler.
    jvm: ["-Xms1g", "-Xmx1g", "-XX:+UseSerialGC", STEADY_COMPILERS],
    settings: {
      "log.dirs": directory,
      "log.segment.delete.delay.ms": 1000,
      "socket.send.buffer.bytes": -1,
      "socket.receive.buffer.bytes": -1,
    },
  });
}
