// How many sets a comparison takes. Its answers are tested in bitmap.test.ts.
import { processesPerTest } from "../support/index.ts";

const start = processesPerTest();
const config = {
  sources: { clicks: {} },
  sketches: { visitors: { source: "clicks", type: "hll", key: "user", by: ["page"] } },
};

test("a union takes more than three HLL sets, and an overlap does not", async () => {
  const { url } = await start("serve", { config });
  const post = (path, type, body) =>
    fetch(`${url}/v1/${path}`, { method: "POST", headers: { "content-type": type }, body });
  const pages = [..."abcde"];
  const events = pages.flatMap((page) => [page, "everywhere"].map((user) => JSON.stringify({ page, user })));
  await post("sources/clicks/events", "application/x-ndjson", events.join("\n"));

  const sets = pages.map((page) => ({ sketch: "visitors", where: { page } }));
  const compare = async (op) =>
    (await post("compare", "application/json", JSON.stringify({ op, sets }))).json();
  expect(await compare("union")).toMatchObject({ count: 6 });
  for (const op of ["intersect", "subtract"])
    expect(await compare(op)).toMatchObject({
      status: 400,
      detail: expect.stringContaining("at most 3 sets"),
    });
});
