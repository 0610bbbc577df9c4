import { startProxy } from "../../kafka/proxy.ts";
import { freePort } from "../scratch.ts";
import { startKafka } from "./cluster.ts";

export type LinkedKafka = Awaited<ReturnType<typeof startLinkedKafka>>;

/** Starts a region's one-broker cluster. The region's own processes use `brokers`, and its peers use `linkBrokers`. */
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
    /** Undoes `sever` or `link.silent`. Closes all connections, since one that has lost bytes can't be used. */
    heal() {
      link.refusing = link.silent = false;
      link.cut();
    },
    stop: () => Promise.all([cluster.stop(), link.stop()]),
  };
}
