// Kafka's error codes (https://kafka.apache.org/protocol#protocol_error_codes), and what each means for a retry.
import { messageOf } from "@sketchd/core";
import errors from "kafkajs/src/protocol/error.js";

/** The broker is busy or a role is moving. An open transaction stays open, and the producer is not fenced. */
const TRANSIENT = {
  NOT_LEADER_OR_FOLLOWER: 6,
  REQUEST_TIMED_OUT: 7,
  NETWORK_EXCEPTION: 13,
  COORDINATOR_LOAD_IN_PROGRESS: 14,
  COORDINATOR_NOT_AVAILABLE: 15,
  NOT_COORDINATOR: 16,
  NOT_ENOUGH_REPLICAS: 19,
  NOT_ENOUGH_REPLICAS_AFTER_APPEND: 20,
  CONCURRENT_TRANSACTIONS: 51,
};

const DENIED = {
  TOPIC_AUTHORIZATION_FAILED: 29,
  GROUP_AUTHORIZATION_FAILED: 30,
  CLUSTER_AUTHORIZATION_FAILED: 31,
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: 53,
};

const INVALID = {
  MESSAGE_TOO_LARGE: 10,
  OFFSET_METADATA_TOO_LARGE: 12,
  INVALID_TOPIC_EXCEPTION: 17,
  RECORD_LIST_TOO_LARGE: 18,
  INVALID_COMMIT_OFFSET_SIZE: 28,
  INVALID_PARTITIONS: 37,
  INVALID_REPLICATION_FACTOR: 38,
  INVALID_CONFIG: 40,
  POLICY_VIOLATION: 44,
};

/** The codes that their callers handle one by one. */
export const ERRORS = {
  OFFSET_OUT_OF_RANGE: 1,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  OFFSET_METADATA_TOO_LARGE: INVALID.OFFSET_METADATA_TOO_LARGE,
  ILLEGAL_GENERATION: 22,
  UNKNOWN_MEMBER_ID: 25,
  REBALANCE_IN_PROGRESS: 27,
  UNSUPPORTED_SASL_MECHANISM: 33,
  ILLEGAL_SASL_STATE: 34,
  UNSUPPORTED_VERSION: 35,
  TOPIC_ALREADY_EXISTS: 36,
  INVALID_CONFIG: INVALID.INVALID_CONFIG,
  POLICY_VIOLATION: INVALID.POLICY_VIOLATION,
  SASL_AUTHENTICATION_FAILED: 58,
  MEMBER_ID_REQUIRED: 79,
};

/** A broker that this process can't use as it is. That fails a start; a running process retries until it is fixed. */
export class BrokerMismatch extends Error {}

/** An error code in a broker's response. Any other failure leaves the outcome of the request unknown. */
export class KafkaError extends Error {
  readonly code: number;
  /** The code's name in kafkajs. */
  readonly type: string;
  /** The same request may succeed in a moment. Other errors need a change first, such as a rejoin or a new epoch. */
  readonly canRetry: boolean;
  /** An ACL is missing. */
  readonly isDenied: boolean;
  /** The broker rejects a size, name or setting in the request. */
  readonly isInvalid: boolean;

  constructor({ code, type, message }: { code: number; type: string; message: string }) {
    super(message);
    this.code = code;
    this.type = type;
    this.canRetry = Object.values(TRANSIENT).includes(code);
    this.isDenied = Object.values(DENIED).includes(code);
    this.isInvalid = Object.values(INVALID).includes(code);
  }
}

export function errorFor(errorCode: number): KafkaError {
  return new KafkaError(errors.createErrorFromCode(errorCode));
}

/** Throws the error that a response's code stands for. */
export function check(errorCode: number): void {
  if (errorCode !== 0) throw errorFor(errorCode);
}

export function kafkaErrorOf(error: unknown): KafkaError | undefined {
  return error instanceof KafkaError ? error : undefined;
}

/** Describes a failure for the user. */
export function reasonOf(error: unknown): string {
  if (!(error instanceof KafkaError && error.isDenied)) return messageOf(error);
  return `an ACL is missing (${error.type}); "sketchd check --plan" prints those that are needed`;
}
