// Runs the script that precompile.ts has linked. The first run leaves V8's bytecode behind for all later runs.
const { existsSync, readFileSync, writeFileSync } = process.getBuiltinModule("node:fs");
const { Script } = process.getBuiltinModule("node:vm");

const [filename, bytecode] = ["linked.js", "bytecode"].map((name) => `${__dirname}/${name}`);
const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
const script = new Script(readFileSync(filename, "utf8"), { filename, cachedData });
// V8 compiles a function at its first call, so the bytecode is most complete at exit.
if (!cachedData) process.on("exit", () => writeFileSync(bytecode, script.createCachedData()));
script.runInThisContext()(require);
