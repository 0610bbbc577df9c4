// Taking a backup, and what goes wrong meanwhile. backup.test.ts restores them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, createReadStream, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer, get } from "node:http";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import {
  BACKUP_TYPE,
  decodeDelta,
  forEachCell,
  FORMAT_VERSION,
  readBackup,
  SHARDS_PATH,
  writeBackup,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { ClassicLevel } from "classic-level";
import { CHECKPOINTED, configOn, LOGGED, POSTED, SHARDS } from "../stored/contents.ts";
import {
  apiAt,
  configFile,
  describeWith,
  freePort,
  processesPerTest,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";
import { BUNDLE } from "../support/sketchd.ts";

const start = processesPerTest();
const CONFIG = {
  sources: { clicks: {} },
  sketches: { visitors: { source: "clicks", type: "hll", key: "user", by: ["page"] } },
};
const visitsTo = (count: number, prefix = "/") =>
  Array.from({ length: count }, (_, user) => ({ user, page: `${prefix}${user}` }));

const newFile = () => join(tempDir(), "backup");
const stopped = (file: string, config: object, ...dirs: string[]) =>
  runSketchd(["backup", file, "--config", configFile(config), ...dirs.flatMap((dir) => ["--data-dir", dir])]);
const refusal = (message: RegExp) => ({ code: 1, stderr: expect.stringMatching(message) });

/** A limit on file size stands in for a full disk. Resolves with the command's standard error. */
function onFullDisk(...args: string[]) {
  return text(spawn("sh", ["-c", 'ulimit -f 8; exec "$@"', "sh", process.execPath, BUNDLE, ...args]).stderr);
}

function filesOf(dataDir: string) {
  const folder = join(dataDir, "leveldb");
  return readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "base64")]);
}

async function contentsOf(bytes) {
  const found = { header: undefined, cells: 0, entries: [] };
  for await (const { header, delta, catalogEntry } of readBackup(bytes, "the backup")) {
    found.header ??= header;
    if (catalogEntry) found.entries.push(pb.CatalogEntry.decode(catalogEntry));
    for (const { cells } of delta ? decodeDelta(delta, "a delta").sketches : [])
      for (const batch of cells) forEachCell(batch, () => found.cells++);
  }
  return found;
}

/** The answers of a standalone installation that is restored from the file. */
async function restored(file: string, config: object, report = /^Restored /) {
  const dataDir = tempDir();
  const args = ["restore", file, "--config", configFile(config), "--data-dir", dataDir];
  expect(await runSketchd(args)).toMatchObject({ code: 0, stdout: expect.stringMatching(report) });
  return apiAt((await start("serve", { config, dataDir })).url);
}

test("a running server's backup needs the write token, has every acknowledged post, and is its owner's alone", async () => {
  const auth = { readToken: "r".repeat(32), writeToken: "w".repeat(32) };
  const dataDir = tempDir();
  const { url } = await start("serve", { config: { ...CONFIG, auth }, dataDir });
  const headers = { authorization: `Bearer ${auth.writeToken}`, "content-type": "application/json" };
  await fetch(`${url}/v1/sources/clicks/events`, {
    method: "POST",
    headers,
    body: JSON.stringify(visitsTo(50)),
  });
  const file = newFile();
  const backUp = (token: string) => runSketchd(["backup", file, "--url", url], { SKETCHD_TOKEN: token });

  const { paths } = await (await fetch(`${url}/openapi.json`, { headers })).json();
  expect(Object.keys(paths["/v1/backup"].get.responses[200].content)).toEqual([BACKUP_TYPE]);
  expect((await fetch(`${url}/v1/backup`)).status).toBe(401);
  expect(await backUp(auth.readToken)).toMatchObject(refusal(/needs the write token/));
  expect(await stopped(file, CONFIG, dataDir)).toMatchObject(refusal(/is in use; stop its process/));
  expect(readdirSync(join(file, ".."))).toEqual([]);

  expect(await backUp(auth.writeToken)).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Backed up 1 shard: /),
  });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(await contentsOf(createReadStream(file))).toMatchObject({
    header: { shards: 1 },
    cells: 50,
  });
});

describe("the command", () => {
  let whole: Buffer, server, url: string, answer;
  beforeAll(async () => {
    const records = [{ header: { version: FORMAT_VERSION } }, { delta: Buffer.alloc(1000) }, { end: true }];
    whole = await buffer(writeBackup(records));
    server = createServer((_request, response) =>
      answer(response.setHeader("content-type", BACKUP_TYPE)),
    ).listen(0, "127.0.0.1");
    await once(server, "listening");
    url = `http://127.0.0.1:${server.address().port}`;
  });
  afterAll(() => server.close().closeAllConnections());

  function earlierFile() {
    const file = newFile();
    writeFileSync(file, "earlier");
    const folder = join(file, "..");
    return { file, left: () => readdirSync(folder).map((name) => readFileSync(join(folder, name), "utf8")) };
  }

  test.each([
    ["ends early", (response) => response.end(whole.subarray(0, 500)), /is cut short after 500 bytes/],
    ["is damaged", (response) => response.end(Buffer.from(whole).fill(1, 500, 501)), /is damaged/],
    [
      "is that of release 0.1.0",
      (response) => response.writeHead(404).end('{"code":"not_found","detail":"there is no GET /v1/backup"}'),
      /has no backups; .* --data-dir/,
    ],
    [
      "breaks",
      (response) => response.write(whole.subarray(0, 500), () => response.destroy()),
      /connection broke/,
    ],
  ])("keeps the earlier file, and leaves no other, if the answer %s", async (_, respond, message) => {
    answer = respond;
    const { file, left } = earlierFile();
    expect(await runSketchd(["backup", file, "--url", url])).toMatchObject(refusal(message));
    expect(left()).toEqual(["earlier"]);
  });

  test("leaves nothing after Ctrl-C, and fails", async () => {
    answer = (response) => response.write(whole.subarray(0, 500));
    const { file, left } = earlierFile();
    const child = spawn(process.execPath, [BUNDLE, "backup", file, "--url", url]);
    const stderr = text(child.stderr);
    await until(() => left().some((content) => content.startsWith("sketchd")), "the first bytes");
    child.kill("SIGINT");
    expect([(await once(child, "exit"))[0], await stderr]).toEqual([
      1,
      "sketchd: the backup was interrupted\n",
    ]);
    expect(left()).toEqual(["earlier"]);
  });

  test("writes only the backup to standard output, and fails if its reader has gone", async () => {
    answer = (response) => response.end(whole);
    const run = () => spawn(process.execPath, [BUNDLE, "backup", "-", "--url", url]);
    expect(await buffer(run().stdout)).toEqual(whole);
    const child = run();
    child.stdout.destroy();
    expect(await Promise.all([once(child, "exit"), text(child.stderr)])).toEqual([
      [1, null],
      expect.stringMatching(/can't write to standard output/),
    ]);
  });
});

describe("what release 0.1.0 stored", () => {
  async function expectEvents(api, events) {
    const users = new Set(events.map(({ user }) => user));
    expect((await api.count("users", "partial=true")).count).toBe(users.size);
    const keys = events.filter(({ page }) => page === "/").map(({ user }) => user);
    expect((await api.contains("seen", keys, { page: "/" }, { partial: true })).present).not.toContain(false);
  }

  test("in a standalone directory is backed up with its log, and the directory is unchanged", async () => {
    const [dataDir, file] = [tempDir(), newFile()];
    cpSync(new URL("../stored/v1/data", import.meta.url), dataDir, { recursive: true });
    // A crash leaves tables such as these, and LevelDB's recovery uses their names again.
    for (let number = 10; number < 20; number++)
      writeFileSync(join(dataDir, `leveldb/0000${number}.ldb`), "torn");
    const before = filesOf(dataDir);
    expect(await stopped(file, configOn(), dataDir)).toMatchObject({ code: 0 });
    expect(filesOf(dataDir)).toEqual(before);
    const api = await restored(file, configOn());
    await expectEvents(api, [...CHECKPOINTED, ...LOGGED, ...POSTED]);
    // The server may have been started again after the backup.
    expect(await api.count("users")).toMatchObject({ complete: false, gaps: [{ cause: "restored" }] });

    const config = ["--config", configFile(configOn())];
    expect(await onFullDisk("backup", newFile(), ...config, "--data-dir", dataDir)).toMatch(
      /can't write a temporary copy of .* set TMPDIR/,
    );
    expect(await onFullDisk("restore", file, ...config, "--data-dir", tempDir())).toMatch(
      /can't write to the data directory .* run the command again/,
    );
  });

  test("in mirrors is backed up without Kafka, from each shard's newest", async () => {
    const { topics } = JSON.parse(
      gunzipSync(readFileSync(new URL("../stored/v1/topics.json.gz", import.meta.url))),
    );
    /**
     * A directory of format 1, whose mirror of each shard has read this much of the state topic. A partial one has
     * stopped within a further commit, which has so far removed all but the state row.
     */
    async function mirrors(lengths: Record<number, number>, topicId = "state", isPartial = false) {
      const dataDir = tempDir();
      const level = new ClassicLevel(join(dataDir, "leveldb"), { valueEncoding: "view" });
      await level.put("format", pb.DiskFormat.encode({ version: 1 }).finish());
      for (const [shard, length] of Object.entries(lengths)) {
        const records = topics.state.filter(({ partition }) => partition === Number(shard)).slice(0, length);
        for (const { key, value } of records) {
          const row = `mirror/${shard}\0${Buffer.from(key, "base64")}`;
          const isGone = value === null || (isPartial && !row.endsWith("\0s"));
          await (isGone ? level.del(row) : level.put(row, Buffer.from(value, "base64")));
        }
        const position = pb.MirrorPosition.encode({
          version: 1,
          topicId,
          next: records.length + Number(isPartial),
          isPartial,
        }).finish();
        await level.put(`mirror/${shard}\0!position`, position);
      }
      await level.close();
      return dataDir;
    }
    const dirs = [await mirrors({ 0: Infinity, 1: 1 }), await mirrors({ 0: 1, 1: Infinity })];
    const standby = await mirrors({ 1: Infinity }, "state", true);
    const before = dirs.map(filesOf);
    const kafka = { brokers: [`127.0.0.1:${await freePort()}`], shards: SHARDS };
    const { pairs, ...sketches } = configOn().sketches;
    const config = { ...configOn("clicks"), sketches: { ...sketches, renamed: pairs }, kafka };
    const file = newFile();

    const refused = await Promise.all([
      stopped(file, config, await mirrors({ 1: Infinity })),
      stopped(file, { ...config, kafka: { ...kafka, shards: 1 } }, await mirrors({ 0: 1, 1: 1 })),
      stopped(file, config, dirs[0], await mirrors({ 1: 1 }, "another")),
    ]);
    expect(refused).toMatchObject(
      [
        /no directory has shard 0 of the mergers/,
        /has shard 1 .* kafka.shards is 1/,
        /different installations/,
      ].map(refusal),
    );

    const { code, stderr } = await stopped(file, config, standby, ...dirs);
    expect([code, stderr]).toEqual([
      0,
      expect.stringMatching(/"renamed" is empty.*\n.*type hll .* the configuration lacks/),
    ]);
    expect(dirs.map(filesOf)).toEqual(before);
    const both = { ...configOn(), sketches: { ...sketches, pairs, renamed: pairs } };
    const api = await restored(
      file,
      both,
      /sketch "pairs" is not in the backup[^]*keys may lack any write after 20/,
    );
    await expectEvents(api, CHECKPOINTED);
    for (const name of ["pairs", "renamed"])
      expect(await api.count(name)).toMatchObject({
        complete: false,
        gaps: [{ from: null, cause: "restored" }],
      });
    expect((await api.status()).redisKeys?.gaps ?? []).toEqual([]);

    // Neither directory has a whole checkpoint of shard 1, and answers must say that events are missing.
    expect((await stopped(file, config, dirs[0])).stderr).toMatch(/are empty in the backup: 1/);
    expect((await stopped(file, config, dirs[0], standby)).stderr).toMatch(
      /catching up on shard 1[^]*have no checkpoint, and are empty in the backup: 1/,
    );
    const partly = await restored(file, configOn(), /sketchd accept redis:keys --yes/);
    expect((await partly.status()).redisKeys.gaps).toMatchObject([{ from: null, cause: "restored" }]);
    const answer = await partly.count("visitors", "partial=true");
    expect(answer).toMatchObject({ complete: false, gaps: [{ from: null, cause: "restored" }] });
  });
});

describeWith(["kafka"], "through a query process and a merger", () => {
  test("a backup waits for its reader, ends when that goes away, and does not look whole if the merger is killed", async () => {
    const config = { ...CONFIG, kafka: { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 } };
    const dataDir = tempDir();
    const [merger, { url }] = await Promise.all([
      start("merger", { config, dataDir }),
      start("query", { config }),
    ]);
    // These groups are more than the sockets' buffers hold.
    for (const prefix of "ab") await apiAt(url).post("clicks", visitsTo(2500, prefix.repeat(7000)));
    const begin = async () => (await once(get(`${url}/v1/backup`), "response"))[0];

    const unread = await Promise.all([begin(), begin(), begin(), begin()]);
    expect(unread.map(({ statusCode }) => statusCode)).toEqual([200, 200, 200, 200]);
    // The query process would wait for a place, so this asks the merger itself.
    const fifth = await fetch(`${merger.url}${SHARDS_PATH}/0/dump`, {
      method: "POST",
      headers: { "content-type": "application/x-protobuf" },
    });
    expect([fifth.status, await fifth.text()]).toEqual([
      503,
      expect.stringMatching(/4 other backups are reading this merger/),
    ]);
    for (const response of unread.splice(1)) response.destroy();
    const last = await begin();
    expect(last.statusCode).toBe(200);
    expect((await contentsOf(unread[0])).cells).toBe(5000);

    const killedAt = Date.now();
    await merger.kill();
    const received: Buffer[] = [];
    last.on("data", (chunk) => received.push(chunk));
    await expect(once(last, "end")).rejects.toThrow("aborted");
    await expect(contentsOf(received)).rejects.toThrow(/was not finished: the merger of shard 0 failed/);

    // The mirrors have the checkpoints that the backups asked for.
    const file = newFile();
    const { stderr } = await stopped(file, config, dataDir);
    expect(Date.parse(/The oldest is from (\S+)\./.exec(stderr)[1])).toBeLessThan(killedAt);
    const { cells, entries } = await contentsOf(createReadStream(file));
    expect(cells).toBe(5000);
    expect(entries.map(({ written }) => written)).toContain("posts:clicks");
  });
});
