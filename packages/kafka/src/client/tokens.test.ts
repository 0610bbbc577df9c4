import { jest } from "@jest/globals";
import { redact, RenewedTokens } from "./tokens.ts";

const MINUTE = 60_000;

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

function setUp(lifetimeMs = 60 * MINUTE) {
  const issuer = { requests: 0, state: "up" };
  const log = { warn: jest.fn() };
  const closing = new AbortController();
  async function issue() {
    const value = `token-${++issuer.requests}`;
    if (issuer.state === "down") throw new Error("it is down");
    if (issuer.state === "silent") await new Promise(() => {});
    return { value, expiresAt: Date.now() + lifetimeMs };
  }
  return { issuer, log, closing, tokens: new RenewedTokens("the issuer", issue, log, closing.signal) };
}

test("logins share a token, which is renewed at half of its lifetime until the cluster closes", async () => {
  const { tokens, issuer, closing } = setUp();
  expect(issuer.requests).toBe(0);
  expect(await Promise.all([tokens.get(), tokens.get()])).toEqual(["token-1", "token-1"]);
  await jest.advanceTimersByTimeAsync(29 * MINUTE);
  expect(await tokens.get()).toBe("token-1");
  await jest.advanceTimersByTimeAsync(2 * MINUTE);
  expect(await tokens.get()).toBe("token-2");
  closing.abort();
  expect(jest.getTimerCount()).toBe(0);
});

test.each(["down", "silent"])(
  "an issuer that is %s fails no login until the token expires",
  async (state) => {
    const { tokens, issuer, log } = setUp();
    await tokens.get();
    issuer.state = state;
    await jest.advanceTimersByTimeAsync(60 * MINUTE - 1);
    expect(await tokens.get()).toBe("token-1");
    expect(log.warn).toHaveBeenCalled();
    expect(issuer.requests).toBeLessThan(100);

    await jest.advanceTimersByTimeAsync(MINUTE);
    const failure = tokens.get().catch(({ message }) => message);
    await jest.advanceTimersByTimeAsync(4000);
    expect(await failure).toMatch(/it is down|the issuer did not answer/);

    issuer.state = "up";
    await jest.advanceTimersByTimeAsync(MINUTE);
    expect(await tokens.get()).toBe(`token-${issuer.requests}`);
  },
);

test("failing logins ask the issuer once a second", async () => {
  const { tokens, issuer } = setUp();
  issuer.state = "down";
  for (let login = 0; login < 30; login++) {
    await expect(tokens.get()).rejects.toThrow("it is down");
    await jest.advanceTimersByTimeAsync(100);
  }
  expect(issuer.requests).toBe(3);
});

test("a refused token is replaced, once in ten seconds", async () => {
  const { tokens } = setUp();
  for (let second = 0; second < 25; second++) {
    tokens.onRefused(await tokens.get());
    await jest.advanceTimersByTimeAsync(1000);
  }
  expect(await tokens.get()).toBe("token-3");
});

test("a lifetime that would overflow a timer causes no early renewal", async () => {
  const { tokens, issuer } = setUp(2 ** 33);
  await tokens.get();
  await jest.advanceTimersByTimeAsync(1000);
  expect(issuer.requests).toBe(1);
});

test("redact leaves one line, without what may be a key", () => {
  expect(redact(`bad key\n${"aB/+".repeat(10)} of arn:aws:iam::1:role/x`)).toBe(
    "bad key … of arn:aws:iam::1:role/x",
  );
});
