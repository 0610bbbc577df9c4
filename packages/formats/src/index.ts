export { decoded } from "./source/decoded.ts";
export { FILE_FORMATS, type FileFormat, formatOf, NDJSON_TYPE } from "./files/formats.ts";
export { columnOf, listNames } from "./files/header.ts";
export { type Lines, type Member, membersOf } from "./files/lines.ts";
export { headerLinesOf } from "./files/table.ts";
export { peek } from "./files/peek.ts";
export { chooseMessage, readProto } from "./protobuf/file.ts";
