// A process keeps the internal topics that it found at its start. If one is deleted, the process exits, and the next
// start recovers by creating and verifying the topics.
import { sleep } from "@sketchd/async";
import { SketchdError } from "@sketchd/core";
import { Client, existingIn } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";

const WATCH_EVERY_MS = 5000;

export function requireSameTopic(topic: string, expectedId: string, foundId: string | undefined): void {
  if (foundId === expectedId) return;
  const change = foundId === undefined ? "deleted" : "deleted and created again";
  throw new SketchdError(
    "unreadable",
    `Topic ${topic} was ${change} while sketchd ran; run the command again`,
  );
}

/** Rejects once a topic no longer has the id that `ids` gives for its name. Returns when `signal` aborts. */
export async function watchTopicIds(
  cluster: Cluster,
  ids: ReadonlyMap<string, string>,
  signal: AbortSignal,
): Promise<void> {
  const client = new Client(cluster, "", signal);
  const missed = new Set<string>();
  const verify = async (): Promise<void> => {
    const existing = existingIn(await client.list([...ids.keys()]));
    for (const [name, id] of ids) {
      const topic = existing.get(name);
      // One broker's metadata may not have a new topic yet, so a single miss proves nothing.
      if (topic?.id === id) missed.delete(name);
      else if (missed.has(name) || topic) requireSameTopic(name, id, topic?.id);
      else missed.add(name);
    }
  };
  try {
    for (await sleep(WATCH_EVERY_MS, signal); !signal.aborted; await sleep(WATCH_EVERY_MS, signal))
      await client.retry("look up the internal topics", verify);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    client.close();
  }
}
