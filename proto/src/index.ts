// This must load first, because it switches off Long, and the messages compute their defaults as they load.
export { decodeExactly, encodeLarge, resolveWithoutMissingExtensions } from "./protobufjs.ts";
export { sketchd as pb } from "../generated/messages.js";
