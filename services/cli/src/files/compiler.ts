import { setFlagsFromString } from "node:v8";

/** About eight times V8's default, in bytes of bytecode that a function has run. */
const INTERRUPT_BUDGET = 1_000_000;

/**
 * Has V8 optimize only the hottest functions. A scan does its work in WebAssembly and ends soon, so optimizing the many
 * functions that are merely warm costs more than it saves. Later releases of Node have no such flag.
 */
export function optimizeLess(): void {
  if (process.versions.node.startsWith("20.")) setFlagsFromString(`--interrupt-budget=${INTERRUPT_BUDGET}`);
}
