/** The releases that the tests can start, as options of `startKafka`. */
export const RELEASES = {
  "3.0": { version: "3.0.2", zooKeeper: true },
  "3.1": { version: "3.1.2", zooKeeper: true },
  "3.5": { version: "3.5.2", zooKeeper: true },
  "3.9": { version: "3.9.2", zooKeeper: false },
  "4": { version: "4.4.0", zooKeeper: false },
};

export type Release = (typeof RELEASES)[keyof typeof RELEASES];
