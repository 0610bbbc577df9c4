/** The requests that sketchd sends, and their responses. kafkajs represents 64-bit numbers as strings. */
export interface Messages {
  ApiVersions: Message<object, { apiVersions: VersionRange[] }>;
  SaslHandshake: Message<{ mechanism: string }, { errorCode: number; enabledMechanisms: string[] }>;
  SaslAuthenticate: Message<
    { authBytes: Buffer },
    { errorCode: number; errorMessage: string | null; authBytes: Buffer; sessionLifetimeMs: string }
  >;

  /** Without `topics`, it lists every topic that this user may describe. */
  Metadata: Message<{ topics?: readonly string[]; withOperations?: boolean }, Metadata>;
  GroupCoordinator: Message<{ groupId: string; coordinatorType: number }, { coordinator: Address }>;

  Fetch: Message<FetchRequest, { clientSideThrottleTime: number; partitions: FetchedPartition[] }>;
  Produce: Message<Produce, { topics: { partitions: (PartitionResult & { baseOffset: string })[] }[] }>;
  ListOffsets: Message<
    { timestamp: number; topics: ReadonlyMap<string, readonly PartitionEpoch[]> },
    { clientSideThrottleTime: number; partitions: (PartitionResult & ListedOffset & { topic: string })[] }
  >;
  /** Returns the leader's latest epoch that is no later than `epoch`, and that epoch's end offset. */
  OffsetForLeaderEpoch: Message<
    PartitionEpoch & { topic: string; epoch: number },
    { epoch: number; offset: number }
  >;
  DeleteRecords: Message<
    { timeout: number } & Topics<{ offset: number }>,
    { topics: [{ partitions: [{ errorCode: number }] }] }
  >;

  JoinGroup: Message<
    MemberId & {
      sessionTimeout: number;
      rebalanceTimeout: number;
      protocolType: string;
      groupProtocols: { name: string; metadata: Buffer }[];
    },
    Joined
  >;
  SyncGroup: Message<
    MemberId & {
      generationId: number;
      groupAssignment: { memberId: string; memberAssignment: Buffer }[];
    },
    { memberAssignment: Buffer }
  >;
  Heartbeat: Message<Member, unknown>;
  LeaveGroup: Message<MemberId, unknown>;
  OffsetCommit: Message<
    Member & Topics<{ offset: number; metadata: string }>,
    { responses: { topic: string; partitions: PartitionResult[] }[] }
  >;
  OffsetFetch: Message<
    { groupId: string; topics: [] },
    {
      responses: {
        topic: string;
        partitions: { partition: number; offset: string; metadata: string | null }[];
      }[];
    }
  >;
  DescribeGroups: Message<
    { groupIds: [string] },
    {
      groups: [
        {
          state: string;
          protocol: string;
          members: { memberId: string; memberMetadata: Buffer; memberAssignment: Buffer }[];
        },
      ];
    }
  >;

  InitProducerId: Message<
    { transactionalId: string; transactionTimeout: number },
    { producerId: string; producerEpoch: number }
  >;
  AddPartitionsToTxn: Message<Producer & { topics: { topic: string; partitions: number[] }[] }, unknown>;
  EndTxn: Message<Producer & { transactionResult: boolean }, unknown>;

  CreateTopics: Message<
    { timeout: number; validateOnly: boolean; topics: [NewTopic] },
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
  topics: { topic: string; partitions: ({ partition: number } & Fields)[] }[];
}

export interface VersionRange {
  readonly apiKey: number;
  readonly minVersion: number;
  readonly maxVersion: number;
}

export interface FetchRequest {
  readonly maxWaitMs: number;
  readonly maxBytes: number;
  readonly partitionBytesMax: number;
  /** The client's rack, or empty. With one, a leader may name a nearer replica in place of returning records. */
  readonly rack: string;
  /** The broker fills its response in this order. No partition may appear twice. */
  readonly partitions: readonly FetchPosition[];
}

export interface FetchPosition extends PartitionEpoch {
  readonly topicId: string;
  readonly offset: number;
}

type PartitionResult = { partition: number; errorCode: number };

/** A partition and its current leader epoch. A broker with another epoch rejects the request. */
export interface PartitionEpoch {
  readonly partition: number;
  readonly leaderEpoch: number;
}

/** A record that ListOffsets found. All three are -1 if there is none. */
export interface ListedOffset {
  readonly offset: number;
  readonly timestamp: number;
  readonly epoch: number;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Broker extends Address {
  readonly id: number;
}

export interface Metadata {
  readonly brokers: readonly Broker[];
  /** With KRaft it is any broker, which forwards to the controller. There may be none for a while. */
  readonly controller: Address | undefined;
  readonly topics: readonly ListedTopic[];
}

export interface ListedTopic extends Topic {
  readonly name: string;
  readonly errorCode: number;
  /** Whether it is one of Kafka's own, such as __consumer_offsets. */
  readonly isInternal: boolean;
  /** With `withOperations`, a bit for each operation that this user is authorized for, even on a missing topic. */
  readonly operations: number;
}

export interface Topic {
  readonly id: string;
  /** The leaders, by partition. A partition may have none for a while. */
  readonly leaders: readonly (Address | undefined)[];
  /** The leader epochs, by partition. */
  readonly epochs: readonly number[];
}

export interface Fetched {
  readonly aborted: readonly { readonly producerId: bigint; readonly firstOffset: number }[];
  /** Set if another partition has records earlier in the response. */
  readonly followsOthers?: boolean;
  /** Record batches as the broker stores them. The last may be cut short. */
  readonly bytes: Buffer;
}

export interface FetchedPartition extends Fetched, PartitionResult {
  readonly topicId: string;
  /** Committed records end here. */
  readonly lastStableOffset: number;
  /** The id of the broker to fetch from instead, or -1. */
  readonly preferredReplica: number;
}

export interface Produce {
  readonly transactionalId: string | null;
  readonly topic: string;
  /** At most one batch for each partition. */
  readonly batches: readonly PartitionData[];
}

export interface PartitionData {
  readonly partition: number;
  readonly bytes: Buffer;
}

interface MemberId {
  readonly groupId: string;
  readonly memberId: string;
}

export interface Member extends MemberId {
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
