// swc, plus one change. Jest runs tests in a `vm` context, where every read of a global calls into C++, so a hot loop
// that uses `Math` is many times slower than in production. This gives each module its own binding for those globals.
import { hash } from "node:crypto";
import swc from "@swc/jest";

/** Only globals that no test replaces. Fake timers replace `Date`, `performance` and the timer functions. */
const GLOBALS =
  /\b(Math|Number|BigInt|String|Boolean|Array|Object|Map|Set|JSON|Promise|Buffer|DataView|ArrayBuffer|(Big)?(Uint|Int|Float)\d+Array|Infinity|NaN)\b/g;

function bindGlobals({ code, map }) {
  const isDeclared = (name) => new RegExp(`(class|function|const|let|import [^;]*) ${name}\\b`).test(code);
  const names = [...new Set(code.match(GLOBALS))].filter((name) => !isDeclared(name));
  // On the first line, so that the source map's line numbers stay right.
  return { code: `const { ${names.join(", ")} } = globalThis; ${code}`, map };
}

const inner = swc.createTransformer({ jsc: { target: "es2023" } });

export default {
  process: (...args) => bindGlobals(inner.process(...args)),
  processAsync: async (...args) => bindGlobals(await inner.processAsync(...args)),
  getCacheKey: (...args) => `${inner.getCacheKey(...args)}-${hash("sha1", `${GLOBALS}${bindGlobals}`)}`,
};
