// The client of the HTTP API, which the root package exports as `sketchd`. It runs in Node and in browsers.
export type * from "./answers.ts";
export { type Client, connect } from "./client.ts";
export { type ErrorCode, SketchdError, type Stored } from "./errors.ts";
export type * from "./options.ts";
