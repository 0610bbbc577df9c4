export { Merger } from "./merger.ts";
export { mergerRoutes } from "./routes.ts";
