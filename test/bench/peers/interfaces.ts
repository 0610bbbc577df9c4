// The interfaces that no other section times, each beside what people would use in its place.
import { bitmapRows } from "./interfaces/bitmaps.ts";
import { groupRows } from "./interfaces/groups.ts";
import { libraryRows } from "./interfaces/library.ts";
import type { Section } from "./section.ts";

export const interfaces: Section = async (context) => ({
  rows: [...(await libraryRows(context)), ...(await bitmapRows(context)), ...(await groupRows(context))],
});
