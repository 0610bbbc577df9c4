// Checks that everything the manual points to exists: links, anchors, repository paths and the tests that it cites.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const FOLDERS = ["deploy", "docs", "examples", "packages", "proto", "scripts", "services", "test"];
const GENERATED = ["node_modules", "dist", "generated", "out"];

function filesIn(folder: string): string[] {
  return readdirSync(join(ROOT, folder), { withFileTypes: true })
    .filter(({ name }) => !GENERATED.includes(name))
    .flatMap((entry) => (entry.isDirectory() ? filesIn(join(folder, entry.name)) : join(folder, entry.name)));
}

const FILES = FOLDERS.flatMap(filesIn);
const PAGES = ["README.md", "CHANGELOG.md", ...FILES.filter((file) => file.endsWith(".md"))];

const read = (file: string) => readFileSync(join(ROOT, file), "utf8");
const exists = (path: string) => existsSync(join(ROOT, path));
const proseOf = (page: string) => read(page).replace(/^```.*?^```/gms, "");
const captures = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), (match) => match[1]);
const filesNamed = (name: string) => FILES.filter((file) => `/${file}`.endsWith(`/${name}`));

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string): string[] {
  return captures(proseOf(page), /^#+ (.*)/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

describe.each(PAGES)("%s", (page) => {
  const prose = proseOf(page);

  test("links to files and headings that exist", () => {
    const broken = captures(prose, /\]\((?!\w+:)([^)]+)\)/g).filter((link) => {
      const [path, anchor] = link.split("#");
      const target = path ? join(dirname(page), path) : page;
      return !exists(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
    });
    expect(broken).toEqual([]);
  });

  test("names repository paths and source files that exist", () => {
    const paths = captures(prose, new RegExp(`\`((?:${FOLDERS.join("|")})/[\\w./-]+)\``, "g"));
    const sources = captures(prose, /`(\w[\w./-]*\.tsx?)`/g);
    expect(paths.filter((path) => !exists(path))).toEqual([]);
    expect(sources.filter((name) => filesNamed(name).length === 0)).toEqual([]);
  });

  // A citation is a test file and words from the titles of its tests, such as `a.test.ts`: "one", "another".
  test("cites tests that exist", () => {
    const missing = [...prose.matchAll(/`([\w./-]+\.test\.ts)`: ((?:"[^"]+"(?:, )?)+)/g)].flatMap(
      ([, name, titles]) =>
        captures(titles, /"([^"]+)"/g)
          .filter((title) => !filesNamed(name).some((file) => read(file).includes(title)))
          .map((title) => `${name}: ${title}`),
    );
    expect(missing).toEqual([]);
  });
});

test("the README links to every page of the manual", () => {
  const pages = PAGES.filter((page) => page.startsWith("docs/"));
  expect(pages.filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
});

test("the tutorial shows the configuration that it runs", () => {
  const [first, added] = captures(read("docs/tutorial.md"), /^```yaml\n(.*?)^```/gms);
  expect(first).toBe(read("examples/tutorial/sketchd.yaml"));
  expect(first + added).toBe(read("examples/tutorial/dedupe.yaml"));
});
