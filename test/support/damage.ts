// Simulates a failing disk. Files are changed in place, so a process that has one open sees the damage.
import { closeSync, openSync, readdirSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";

export function flipBit(file: string, bit: number): void {
  const at = Math.floor(bit / 8);
  const byte = readFileSync(file)[at] ^ (1 << (bit % 8));
  const descriptor = openSync(file, "r+");
  writeSync(descriptor, Buffer.of(byte), 0, 1, at);
  closeSync(descriptor);
}

/** Flips a bit of `text` in the oldest LevelDB table or journal that contains it, and returns that file's name. */
export function flipBitOf(dataDir: string, text: string): string {
  const folder = join(dataDir, "leveldb");
  for (const name of readdirSync(folder).filter((name) => /\.(ldb|log)$/.test(name))) {
    const at = readFileSync(join(folder, name)).indexOf(text);
    if (at < 0) continue;
    flipBit(join(folder, name), (at + Buffer.byteLength(text) - 1) * 8);
    return name;
  }
  throw new Error(`no file in ${folder} holds ${JSON.stringify(text)}`);
}
