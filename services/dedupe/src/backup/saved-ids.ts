import type { Entry } from "@sketchd/core";
import { isBlockKey } from "../forwarder/row-keys.ts";
import { idsOfFormat1Row } from "../ids/format-1.ts";
import { IdList } from "../ids/id-list.ts";

/** A backup has a shard's rows as they were stored, so its ids may be in either format. */
export function idsOfRow(row: Entry): IdList {
  return isBlockKey(row[0]) ? IdList.ofBlock(row[1]) : idsOfFormat1Row(row);
}
