export { runReplicator } from "./replicator.ts";
