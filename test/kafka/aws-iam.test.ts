// No part of AWS is involved. The credentials are made up, and a stand-in for MSK checks the signature.
import { execFile } from "node:child_process";
import { createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { configFile, describeWith, sharedKafka, tempDir, uniqueName } from "../support/index.ts";
import { BUNDLE } from "../support/sketchd.ts";

const CREDENTIALS = {
  AWS_ACCESS_KEY_ID: "MADEUPKEYID",
  AWS_SECRET_ACCESS_KEY: "made-up-secret",
  AWS_SESSION_TOKEN: "made-up-session",
};
const REGION = "eu-west-1";

/** Verifies a presigned request by Signature Version 4, without any of AWS's code. */
function isSigned(token: string): boolean {
  const { host, searchParams: query } = new URL(Buffer.from(token, "base64url").toString());
  const time = query.get("X-Amz-Date")!;
  const scope = [time.slice(0, 8), REGION, "kafka-cluster", "aws4_request"];
  const signed = [...query]
    .filter(([name]) => name !== "X-Amz-Signature" && name !== "User-Agent")
    .map((pair) => pair.map(encodeURIComponent).join("="));
  const hash = (text: string) => createHash("sha256").update(text).digest("hex");
  const request = ["GET", "/", signed.sort().join("&"), `host:${host}`, "", "host", hash("")].join("\n");
  const signature = [...scope, ["AWS4-HMAC-SHA256", time, scope.join("/"), hash(request)].join("\n")].reduce(
    (key, part) => createHmac("sha256", key).update(part).digest(),
    Buffer.from(`AWS4${CREDENTIALS.AWS_SECRET_ACCESS_KEY}`),
  );
  return (
    host === `kafka.${REGION}.amazonaws.com` &&
    query.get("Action") === "kafka-cluster:Connect" &&
    query.get("X-Amz-Security-Token") === CREDENTIALS.AWS_SESSION_TOKEN &&
    query.get("X-Amz-Signature") === signature.toString("hex")
  );
}

const int = (bytes: number, value: number) => Buffer.from(value.toString(16).padStart(2 * bytes, "0"), "hex");

async function read(socket: Socket, bytes: number): Promise<Buffer> {
  for (; ; await once(socket, "readable")) {
    const chunk = socket.read(bytes);
    if (chunk) return chunk;
  }
}

/** Answers the two SASL requests itself, and passes the others on to the shared broker. */
async function standIn(socket: Socket, tokens: string[]) {
  const [host, port] = sharedKafka().brokers[0].split(":");
  const broker = connect(Number(port), host).on("error", () => socket.destroy());
  socket.on("close", () => broker.destroy());
  broker.pipe(socket);
  // ApiVersions comes before the login.
  const size = await read(socket, 4);
  broker.write(Buffer.concat([size, await read(socket, size.readInt32BE())]));

  async function answer(respond: (request: string) => Buffer[]) {
    const request = await read(socket, (await read(socket, 4)).readInt32BE());
    const response = Buffer.concat([request.subarray(4, 8), ...respond(request.toString("latin1"))]);
    socket.write(Buffer.concat([int(4, response.length), response]));
  }
  await answer((request) => [int(2, request.endsWith("OAUTHBEARER") ? 0 : 33), int(4, 0)]);
  let isValid = false;
  await answer((request) => {
    const [, token] = /auth=Bearer ([\w-]+)/.exec(request)!;
    tokens.push(token);
    isValid = isSigned(token);
    const message = Buffer.from(isValid ? "" : `Access denied for ${token}`);
    return [int(2, isValid ? 0 : 58), int(2, message.length), message, int(4, 0), int(8, 0)];
  });
  if (isValid) socket.pipe(broker);
}

describeWith(["kafka"], "aws-iam", () => {
  /** Runs the shipped `sketchd check`, in an environment that has no other source of credentials. */
  async function check(credentials: object, sasl: object = { mechanism: "aws-iam", region: REGION }) {
    const tokens: string[] = [];
    const server = createServer(
      (socket) =>
        void standIn(
          socket.on("error", () => {}),
          tokens,
        ).catch(() => {}),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    const brokers = [`127.0.0.1:${(server.address() as AddressInfo).port}`];
    const config = configFile({ kafka: { brokers, prefix: uniqueName("iam"), sasl } });
    const home = tempDir();
    const probe = join(home, "probe.cjs");
    const isLoaded = `Object.keys(require.cache).some((path) => path.includes("@aws-sdk"))`;
    writeFileSync(probe, `process.on("exit", () => console.log("SDK loaded:", ${isLoaded}));`);
    const env = { ...credentials, HOME: home, AWS_EC2_METADATA_DISABLED: "true" };
    const args = ["--require", probe, BUNDLE, "check", "--config", config];
    const { code, output } = await new Promise<{ code: unknown; output: string }>((resolve) =>
      execFile(process.execPath, args, { env }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, output: stdout + stderr }),
      ),
    );
    server.close();
    for (const secret of ["made-up", ...tokens.map((token) => token.slice(0, 20))])
      expect(output).not.toContain(secret);
    return { code, output, tokens };
  }

  test("all connections log in with one token, signed with the environment's credentials", async () => {
    const { code, output, tokens } = await check(CREDENTIALS);
    expect(output).toMatch(/nothing is stored yet.*SDK loaded: true/s);
    expect(code).toBe(0);
    expect(tokens.length).toBeGreaterThan(1);
    expect(new Set(tokens).size).toBe(1);
  });

  test.each([
    [
      { ...CREDENTIALS, AWS_SECRET_ACCESS_KEY: "made-up-other" },
      "it refuses the token from kafka.sasl (aws-iam): Access denied for …",
    ],
    [{}, "kafka.sasl (aws-iam) gets no AWS credentials"],
  ])("wrong or missing credentials (%#) are named", async (credentials, problem) => {
    expect(await check(credentials)).toMatchObject({ code: 1, output: expect.stringContaining(problem) });
  });

  test("another mechanism doesn't load the AWS SDK", async () => {
    const { output } = await check({}, { mechanism: "oauthbearer", tokenFile: "missing" });
    expect(output).toContain("kafka.sasl.tokenFile cannot be read");
    expect(output).toContain("SDK loaded: false");
  });
});
