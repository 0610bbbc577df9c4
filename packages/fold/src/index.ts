export { type Bookmark, EventFolder, type SketchTally } from "./event-folder.ts";
export { lookupHashes } from "./lookup.ts";
export { numberKey, numberValue } from "./numbers.ts";
export { lastOffsetIn, type PackedEvent, EventPacker, unpackEvents } from "./packed-events.ts";
