import { startProxy } from "../../kafka/proxy.ts";
import { freePort } from "../scratch.ts";
import { startKafka } from "./cluster.ts";

export type LinkedKafka = Awaited<ReturnType<typeof startLinkedKafka>>;

/** A region's cluster of one broker. Its own processes use `brokers`, and other regions `linkBrokers`. */
export async function startLinkedKafka() {
  const ports = { port: await freePort(), advertised: await freePort() };
  const cluster = await startKafka({ linkPorts: [ports] });
  const link = await startProxy(ports.advertised, ports.port);
  return {
    brokers: cluster.brokers,
    linkBrokers: [`127.0.0.1:${ports.advertised}`],
    /** The proxy behind `linkBrokers`. */
    link,
    /** Closes the link's connections, and refuses new ones until `heal`. */
    sever() {
      link.refusing = true;
      link.cut();
    },
    /** Ends `sever` or `link.silent`. A connection that lost bytes is of no use, so all are closed. */
    heal() {
      link.refusing = link.silent = false;
      link.cut();
    },
    stop: () => Promise.all([cluster.stop(), link.stop()]),
  };
}
