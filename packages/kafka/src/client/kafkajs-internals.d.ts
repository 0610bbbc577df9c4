// The parts of kafkajs 2.2.4 that this folder reaches into. It ships no types for them.

declare module "kafkajs/src/protocol/encoder.js" {
  export default class Encoder {
    constructor(initialBytes?: number);
    readonly buffer: Buffer;
    writeBoolean(value: boolean): this;
    writeInt8(value: number): this;
    writeInt16(value: number): this;
    writeInt32(value: number): this;
    writeInt64(value: number): this;
    writeUVarInt(value: number): this;
    writeString(value: string | null): this;
    writeUVarIntString(value: string): this;
    writeBuffer(value: Buffer): this;
  }
}

declare module "kafkajs/src/protocol/decoder.js" {
  export default class Decoder {
    constructor(bytes: Buffer);
    forward(bytes: number): void;
    readBoolean(): boolean;
    readInt16(): number;
    readInt32(): number;
    readInt64(): bigint;
    readUVarInt(): number;
    readString(): string | null;
    readUVarIntString(): string | null;
    readBytes(length?: number): Buffer | null;
    readArray<Item>(read: () => Item): Item[];
  }
}

declare module "kafkajs/src/consumer/assignerProtocol.js" {
  export { AssignerProtocol as default } from "kafkajs";
}

declare module "kafkajs/src/protocol/error.js" {
  const errors: { createErrorFromCode(code: number): Error & { code: number; type: string } };
  export default errors;
}

declare module "kafkajs/src/protocol/requests/index.js" {
  import type Encoder from "kafkajs/src/protocol/encoder.js";

  export interface Exchange {
    request: { apiKey: number; apiVersion: number; encode(): Encoder | Promise<Encoder> | Buffer[] };
    response: { decode(bytes: Buffer): unknown; parse(decoded: unknown): unknown };
  }

  const index: {
    requests: Record<
      import("./messages.ts").Api,
      { protocol(options: { version: number }): (request: object) => Exchange }
    >;
  };
  export default index;
}

declare module "kafkajs/src/broker/saslAuthenticator/*" {
  interface Step {
    request: { encode(): Promise<Buffer> };
    response: { decode(bytes: Buffer): unknown; parse(decoded: unknown): unknown };
  }

  export default function provider(credentials: {
    username: string;
    password: string;
  }): (options: {
    host: string;
    port: number;
    logger: object;
    saslAuthenticate(step: Step): Promise<unknown>;
  }) => { authenticate(): Promise<void> };
}
