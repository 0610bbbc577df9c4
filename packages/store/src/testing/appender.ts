// Appends to the log in a data directory, and prints each acknowledged end, until it is killed or a write fails.
import { openDisk, openLocalLog } from "../index.ts";

const disk = await openDisk(process.argv[2]);
const log = await openLocalLog(disk.store("log"));
try {
  for (;;) console.log(`${await log.append(0, [Buffer.alloc(50_000, 1)])}`);
} catch (failure) {
  console.log(`${failure.code}: ${failure.message}`);
  const retry = await disk
    .store("other")
    .write([["key", Buffer.of(1)]])
    .catch((error) => error);
  console.log(retry === failure ? "the same error again" : "LevelDB was asked again");
}
