import { overFetch } from "./fetch.ts";
import type { Transport } from "./transport.ts";

export const transport: Transport = overFetch((url, init) => fetch(url, init));
