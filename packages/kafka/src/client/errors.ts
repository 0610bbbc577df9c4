// Kafka's error codes, as kafkajs names them.
import { messageOf } from "@sketchd/core";
import errors from "kafkajs/src/protocol/error.js";

/** Throws the error that a response's code stands for. */
export function check(errorCode: number): void {
  if (errorCode !== 0) throw errors.createErrorFromCode(errorCode);
}

/** The name of the error code that a broker answered with. Any other failure leaves the outcome unknown. */
export function refusalOf(error: unknown): string | undefined {
  return error instanceof Error && "type" in error ? String(error.type) : undefined;
}

/** Whether an ACL is missing. */
export function isDenial(error: unknown): boolean {
  return refusalOf(error)?.endsWith("AUTHORIZATION_FAILED") ?? false;
}

/** For a user to read. */
export function reasonOf(error: unknown): string {
  if (!isDenial(error)) return messageOf(error);
  return `an ACL is missing (${refusalOf(error)}); "sketchd check --plan" prints those that are needed`;
}

export const UNKNOWN_TOPIC_OR_PARTITION = 3;
