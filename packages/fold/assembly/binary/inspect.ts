// Shows the host what the readers have found, after `discoverPaths`.

import { Field, invalidateFields } from "../fields";
import { onNode, onValue } from "../host";
import { body, PathNode } from "../paths";
import { isSplit, spanAt, spanCount } from "../reader";
import { Kind } from "../value";
import { binaryReader } from "./reader";
import { addEveryPath } from "./schema";

const field = new Field();

export function discoverPaths(): void {
  addEveryPath();
}

/** Reports each node of the last value's first event that is not null, followed by its values, as a sketch would read them. */
export function reportEvent(): void {
  if (isSplit && spanCount == 0) return;
  if (isSplit) binaryReader.readEvent(spanAt(0));
  report(body, 0);
}

function report(node: PathNode, depth: i32): void {
  if (node.value.kind == Kind.Null || !node.isCurrent) return;
  invalidateFields();
  field.paths.length = 0;
  field.paths.push(node);
  field.read();
  onNode(depth, node.name, node.nameLength, field.isArray);
  for (let i = 0; i < field.count; i++)
    onValue(field.at(i).kind != Kind.Opaque, field.at(i).start, field.at(i).length);
  const children: PathNode[] = [];
  let child = node.firstChild;
  while (child != null) {
    children.push(child);
    child = child.nextSibling;
  }
  // The child that was added last is the first in the list.
  while (children.length > 0) report(children.pop(), depth + 1);
}
