export { Folder, type Rider } from "./folder.ts";
export { lookupHashes } from "./lookup.ts";
export { numberKey, numberValue } from "./numbers.ts";
export { type PackedEvent, Packer, unpackEvents } from "./parcels.ts";
