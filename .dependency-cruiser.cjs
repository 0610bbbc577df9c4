// proto ← sketch ← core ← async ← fold ← formats ← runtime ← services ← cli, and async ← {store, kafka} ← cli.
// The client stands apart: it takes only the types of the API's answers.
const CORE = "proto|packages/(sketch|core)";
const ASYNC = `${CORE}|packages/async`;

/** A folder that matches `from` may import, of this repository, only itself ($1) and `allowed`. */
function arrow(name, from, allowed) {
  return {
    name,
    from: { path: `^(${from})/` },
    to: { path: "^(proto|packages|services|test)/", pathNot: `^(${["$1", ...allowed].join("|")})/` },
  };
}

function onlyImporter(folder, library) {
  return {
    name: `only-${folder}-imports-${library}`,
    from: { pathNot: `^packages/${folder}/` },
    to: { path: `(^|/)node_modules/${library}/` },
  };
}

const PURE = "^(proto|packages/(sketch|core|fold))/";
const TESTS = "\\.test\\.ts$|/testing/|/bench/";

const arrows = [
  arrow("proto-imports-nothing", "proto", []),
  arrow("sketch-imports-only-proto", "packages/sketch", ["proto"]),
  arrow("packages-import-no-more-than-core", "packages/(?:core|async|fold)", [CORE]),
  arrow(
    "packages-import-no-more-than-async",
    "packages/(?!(?:sketch|core|async|fold|formats|runtime|client|library)/)[^/]+",
    [ASYNC],
  ),
  arrow("library-imports-only-client-and-sketch", "packages/library", ["packages/(client|sketch)"]),
  arrow("formats-import-no-more-than-fold", "packages/formats", [ASYNC, "packages/fold"]),
  arrow("runtime-imports-no-more-than-formats", "packages/runtime", [ASYNC, "packages/formats"]),
  arrow("services-import-no-service-or-adapter", "services/(?!cli/)[^/]+", [
    ASYNC,
    "packages/(fold|formats|runtime|client)",
  ]),
  {
    name: "client-imports-only-the-types-of-answers",
    from: { path: "^packages/client/" },
    to: { pathNot: "^(packages/client/|services/query/src/answers\\.ts$)", dependencyTypesNot: ["core"] },
  },
  {
    name: "redis-port-imports-no-http",
    from: { path: "^services/query/src/redis/" },
    to: { path: "^services/query/src/http/|node_modules/fastify/" },
  },
  onlyImporter("async", "async-mutex"),
  onlyImporter("kafka", "kafkajs"),
  onlyImporter("store", "classic-level"),
  {
    name: "no-io-modules-in-pure-packages",
    from: { path: PURE },
    to: { dependencyTypes: ["core"], pathNot: "^(node:)?(assert|buffer|crypto|util)(/|$)" },
  },
  {
    name: "no-io-libraries-in-pure-packages",
    from: { path: PURE },
    to: { path: "node_modules/(fastify|@fastify/[^/]+|undici|pino|pino-pretty|prom-client)/" },
  },
  {
    name: "source-imports-no-test-code",
    from: {},
    to: { path: `^test/|${TESTS}`, pathNot: "node_modules/" },
  },
  // Types may refer to one another: they are gone by the time modules load.
  { name: "no-cycles", from: {}, to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } } },
  // An import that can't be resolved would slip past every other rule.
  { name: "imports-resolve", from: {}, to: { couldNotResolve: true } },
];

module.exports = {
  // Tests may import anything.
  forbidden: arrows.map(({ from, ...rule }) => ({
    ...rule,
    severity: "error",
    from: { ...from, pathNot: [TESTS, "^test/", from.pathNot ?? []].flat() },
  })),
  options: {
    doNotFollow: { path: "node_modules|/generated/" },
    exclude: { path: "^(packages|services)/[^/]+/dist/" },
    // A type is a dependency too.
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
