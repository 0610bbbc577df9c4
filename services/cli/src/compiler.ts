import { setFlagsFromString } from "node:v8";

/** About eight times V8's default, in bytes of bytecode that a function has run. */
const INTERRUPT_BUDGET = 1_000_000;

/**
 * Has V8 optimize only the hottest functions. Events are handled in WebAssembly and a few loops, so optimizing the many
 * functions that are merely warm costs about a second after each start. Later releases of Node have no such flag.
 */
export function optimizeLess(): void {
  if (process.versions.node.startsWith("20.")) setFlagsFromString(`--interrupt-budget=${INTERRUPT_BUDGET}`);
}
