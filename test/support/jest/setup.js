import { tsImport } from "tsx/esm/api";

// Jest doesn't transform a global setup that is an ES module.
export default async function setup() {
  const { prepareRun } = await tsImport("./prepare.ts", import.meta.url);
  globalThis.endSketchdRun = await prepareRun();
}
