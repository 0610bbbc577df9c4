// Compiles the calling package's assembly/index.ts, and embeds it in a module, so that loading it needs no I/O.
import { mkdirSync, writeFileSync } from "node:fs";
import asc from "assemblyscript/asc";

const flags = "-O3 --noAssert --runtime stub --enable simd --uncheckedBehavior always --use abort=";

/** Node 20 doesn't inline WebAssembly calls, and by default the compiler inlines only the smallest functions. */
class Inliner {
  afterCompile(module) {
    this.binaryen.setOptimizeLevel(3);
    this.binaryen.setShrinkLevel(0);
    this.binaryen.setAlwaysInlineMaxSize(150);
    module.optimize();
  }
}

let binary;
const { error } = await asc.main(["assembly/index.ts", "--outFile", "kernel.wasm", ...flags.split(" ")], {
  stderr: process.stderr,
  transforms: [Inliner],
  writeFile: (_name, contents) => void (binary = contents),
});
if (error) throw error;

mkdirSync("generated", { recursive: true });
writeFileSync(
  "generated/kernel.ts",
  `export const KERNEL_BASE64: string = "${Buffer.from(binary).toString("base64")}";\n`,
);
