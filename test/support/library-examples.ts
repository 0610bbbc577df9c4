// The examples of the library's page, which the tests run as they stand.
import { readFileSync } from "node:fs";
import { parse } from "yaml";

const page = readFileSync(new URL("../../docs/reference/library.md", import.meta.url), "utf8");
const captures = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), (match) => match[1]!);

export const LIBRARY_CONFIG = parse(captures(page, /^```yaml\n(.*?)^```/gms)[0]!);

/** The comment after each `console.log` is what it prints. */
export function libraryExamples(url: string): { source: string; output: string }[] {
  return captures(page, /^```ts\n(.*?)^```/gms).map((source) => ({
    source: source.replaceAll("http://127.0.0.1:7480", url),
    output: captures(source, /console\.log\(.*\); \/\/ (.*\n)/g).join(""),
  }));
}
