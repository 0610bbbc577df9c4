import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ServerProcess, spawnServer } from "../server-process.ts";

const SERVER = "org.apache.zookeeper.server";

/** Starts a single ZooKeeper server on loopback. `java` is the JVM's arguments, with a class path that has it. */
export function spawnZooKeeper(java: readonly string[], directory: string, port: number): ServerProcess {
  const home = join(directory, "zookeeper");
  const settings = [`dataDir=${home}`, `clientPort=${port}`, "clientPortAddress=127.0.0.1"];
  writeFileSync(`${home}.properties`, [...settings, "admin.enableServer=false", "forceSync=no"].join("\n"));
  const flags = [
    "-Dzookeeper.jmx.log4j.disable=true",
    `-Dorg.slf4j.simpleLogger.log.${SERVER}.ContainerManager=info`,
  ];
  const command = ["java", ...flags, ...java, `${SERVER}.ZooKeeperServerMain`, `${home}.properties`];
  // The container manager is the last part to start.
  return spawnServer(command, `${home}.log`, "Using checkIntervalMs");
}
