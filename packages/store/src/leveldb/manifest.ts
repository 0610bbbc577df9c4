// The MANIFEST is a log of edits to the set of live files. An edit is a run of tagged fields (db/version_edit.cc).
import { Damage } from "../damage.ts";
import { ByteReader, fileName } from "./encoding.ts";
import { parseLogFile } from "./log-file.ts";
import type { TableFile } from "./table-file.ts";

const TAG = { comparator: 1, journal: 2, compactPointer: 5, deletedTable: 6, newTable: 7 };

interface Manifest {
  readonly tables: readonly TableFile[];
  /** The number of the oldest journal whose writes are in no table yet. Zero before the first journal. */
  readonly firstJournal: number;
  /** Whether the MANIFEST ends with a complete record. */
  readonly isIntact: boolean;
}

export function parseManifest(name: string, bytes: Buffer): Manifest {
  const { records, intactBytes } = parseLogFile(name, bytes);
  const tables = new Map<number, TableFile>();
  let firstJournal: number | undefined;
  for (const fragments of records) {
    const edit = new ByteReader(Buffer.concat(fragments));
    while (!edit.done) {
      const tag = edit.varint();
      // Every field starts with a varint: a length, a level or a file number.
      const first = edit.varint();
      if (tag === TAG.comparator) edit.skip(first);
      else if (tag === TAG.journal) firstJournal = first;
      else if (tag === TAG.compactPointer) edit.skip(edit.varint());
      else if (tag === TAG.deletedTable) tables.delete(edit.varint());
      else if (tag === TAG.newTable) {
        const number = edit.varint();
        tables.set(number, { name: fileName(number, "ldb"), size: edit.varint() });
        // The table's smallest and largest keys.
        edit.skip(edit.varint());
        edit.skip(edit.varint());
      }
    }
  }
  if (firstJournal === undefined) throw new Damage(name, `is broken or cut short at byte ${intactBytes}`);
  return { tables: [...tables.values()], firstJournal, isIntact: intactBytes === bytes.length };
}
