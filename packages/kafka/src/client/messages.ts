/** The Kafka requests that sketchd sends, in the shapes that their codecs give them. kafkajs gives 64-bit numbers as text. */
export interface Messages {
  SaslHandshake: Message<{ mechanism: string }, { errorCode: number; enabledMechanisms: string[] }>;
  SaslAuthenticate: Message<
    { authBytes: Buffer },
    { errorCode: number; authBytes: Buffer; sessionLifetimeMs: string }
  >;

  Metadata: Message<{ topic: string; withOperations?: boolean }, Metadata>;
  GroupCoordinator: Message<{ groupId: string; coordinatorType: number }, { coordinator: Address }>;

  Fetch: Message<Led & { topicId: string; offset: number; maxWaitMs: number; maxBytes: number }, Fetched>;
  Produce: Message<
    Produce,
    { topics: { partitions: { partition: number; errorCode: number; baseOffset: string }[] }[] }
  >;
  ListOffsets: Message<
    { topic: string; timestamp: number; partitions: readonly Led[] },
    { clientSideThrottleTime: number; partitions: (Listed & { partition: number; errorCode: number })[] }
  >;
  /** The latest epoch that the leader has up to the one asked for, and the offset at which it ends. */
  OffsetForLeaderEpoch: Message<Led & { topic: string; epoch: number }, { epoch: number; offset: number }>;
  DeleteRecords: Message<
    { timeout: number } & Topics<{ offset: number }>,
    { topics: [{ partitions: [{ errorCode: number }] }] }
  >;

  JoinGroup: Message<
    Omit<Member, "groupGenerationId"> & {
      sessionTimeout: number;
      rebalanceTimeout: number;
      protocolType: string;
      groupProtocols: { name: string; metadata: Buffer }[];
    },
    Joined
  >;
  SyncGroup: Message<
    Omit<Member, "groupGenerationId"> & {
      generationId: number;
      groupAssignment: { memberId: string; memberAssignment: Buffer }[];
    },
    { memberAssignment: Buffer }
  >;
  Heartbeat: Message<Member, unknown>;
  LeaveGroup: Message<Omit<Member, "groupGenerationId">, unknown>;
  OffsetCommit: Message<
    Member & Topics<{ offset: number; metadata: string }>,
    { responses: { partitions: { partition: number; errorCode: number }[] }[] }
  >;
  OffsetFetch: Message<
    { groupId: string; topics: [] },
    { responses: { topic: string; partitions: { partition: number; metadata: string | null }[] }[] }
  >;
  DescribeGroups: Message<
    { groupIds: [string] },
    { groups: [{ state: string; members: { memberMetadata: Buffer; memberAssignment: Buffer }[] }] }
  >;

  InitProducerId: Message<
    { transactionalId: string; transactionTimeout: number },
    { producerId: string; producerEpoch: number }
  >;
  AddPartitionsToTxn: Message<Producer & { topics: { topic: string; partitions: number[] }[] }, unknown>;
  EndTxn: Message<Producer & { transactionResult: boolean }, unknown>;

  CreateTopics: Message<
    { timeout: number; topics: [NewTopic] },
    { topicErrors: [{ errorCode: number; errorMessage: string | null }] }
  >;
  DescribeConfigs: Message<
    { resources: [{ type: number; name: string }] },
    { resources: [{ configEntries: { configName: string; configValue: string }[] }] }
  >;
}

export type Api = keyof Messages;
export type RequestOf<Name extends Api> = Messages[Name]["request"];
export type ResponseOf<Name extends Api> = Messages[Name]["response"];

interface Message<Request, Response> {
  request: Request;
  response: Response;
}

interface Topics<Fields> {
  topics: [{ topic: string; partitions: ({ partition: number } & Fields)[] }];
}

/** A partition, and the epoch of the leader that is asked. A broker that has another epoch refuses. */
export interface Led {
  readonly partition: number;
  readonly leaderEpoch: number;
}

/** A record that ListOffsets found. All three are -1 if there is none. */
export interface Listed {
  readonly offset: number;
  readonly timestamp: number;
  readonly epoch: number;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Metadata {
  readonly brokers: readonly Address[];
  /** Missing if there is no such topic. */
  readonly topic: Topic | undefined;
  /** If asked for, a bit for each operation that this user may do on the topic, even one that is missing. */
  readonly operations: number;
}

export interface Topic {
  readonly id: string;
  /** By partition. One may have no leader for a while. */
  readonly leaders: readonly (Address | undefined)[];
  /** The leader epochs, by partition. */
  readonly epochs: readonly number[];
}

export interface Fetched {
  readonly aborted: readonly { readonly producerId: bigint; readonly firstOffset: number }[];
  /** Record batches as the broker stores them. The last may be cut short. */
  readonly bytes: Buffer;
}

export interface Produce {
  readonly transactionalId: string | null;
  readonly topic: string;
  /** At most one for each partition. */
  readonly batches: readonly { readonly partition: number; readonly bytes: Buffer }[];
}

export interface Member {
  readonly groupId: string;
  readonly memberId: string;
  readonly groupGenerationId: number;
}

export interface Joined {
  readonly errorCode: number;
  readonly generationId: number;
  readonly leaderId: string;
  readonly memberId: string;
  readonly members: readonly { readonly memberId: string; readonly memberMetadata: Buffer }[];
}

export interface Producer {
  readonly transactionalId: string;
  readonly producerId: string;
  readonly producerEpoch: number;
}

interface NewTopic {
  topic: string;
  numPartitions: number;
  replicationFactor: number;
  configEntries: { name: string; value: string }[];
}
