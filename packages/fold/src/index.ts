export { Folder, type Rider } from "./folder.ts";
export { lookupHashes } from "./lookup.ts";
export { numberKey, numberValue } from "./numbers.ts";
export { lastOffsetIn, type PackedEvent, Packer, unpackEvents } from "./parcels.ts";
export { FILE_FORMATS, type FileFormat, formatOf, NDJSON_TYPE } from "./files/formats.ts";
export { columnOf, listNames } from "./files/header.ts";
export { type Lines, type Member, membersOf } from "./files/lines.ts";
export { peek } from "./files/peek.ts";
