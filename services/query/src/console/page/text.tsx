// Shows text that senders of events or users have chosen.
import type { VNode } from "preact";

/** White space, and the characters of no width that come along when text is copied from a page. */
const BLANK = /[\s\u200b\u2060]/;

/** The text's blank start, its middle and its blank end. */
function split(text: string): [before: string, middle: string, after: string] {
  let [start, end] = [0, text.length];
  while (start < end && BLANK.test(text[start]!)) start++;
  while (end > start && BLANK.test(text[end - 1]!)) end--;
  return [text.slice(0, start), text.slice(start, end), text.slice(end)];
}

export function trimmed(text: string): string {
  return split(text)[1];
}

/** Such as "ends with a space". Undefined if the text has no stray space. */
export function describeSpaces(text: string): string | undefined {
  const [before, , after] = split(text);
  const places = [before && "begins", after && "ends"].filter(Boolean).join(" and ");
  if (!places) return undefined;
  return `${places} with ${/^ +$/.test(before + after) ? "a space" : "an invisible character"}`;
}

/** Marks the spaces at either end, which would otherwise make two different values look alike. */
export function Text({ text }: { text: string }): VNode {
  const [before, middle, after] = split(text);
  return (
    <bdi>
      {before && <mark class="space">{before}</mark>}
      {middle}
      {after && <mark class="space">{after}</mark>}
    </bdi>
  );
}

/** Null and the empty string are set apart by their style, which no value can imitate. */
export function GroupValue({ value }: { value: string | null }): VNode {
  return value ? <Text text={value} /> : <i>{value === null ? "missing" : "empty"}</i>;
}
