import { once } from "node:events";
import { connect, createServer } from "node:net";
import { ReplyTimeout, withTimeout } from "./index.ts";

const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

test("a process that was blocked past the timeout still gets its reply", async () => {
  const echo = createServer((socket) => socket.pipe(socket)).listen(0, "127.0.0.1");
  await once(echo, "listening");
  const socket = connect(echo.address().port, "127.0.0.1");
  await Promise.all([once(socket, "connect"), once(echo, "connection")]);
  try {
    const reply = withTimeout(300, "the echo", once(socket, "data"));
    socket.write("hello");
    block(400);
    expect(String(await reply)).toBe("hello");
  } finally {
    socket.destroy();
    echo.close();
  }
});

test("runs out once, and again after a restart, but not once it is cleared", async () => {
  let timeouts = 0;
  let onTimeout;
  const timedOut = () => new Promise((resolve) => (onTimeout = resolve));
  const timeout = new ReplyTimeout(3, () => onTimeout(timeouts++));
  await timedOut();
  timeout.restart();
  await timedOut();
  timeout.restart();
  timeout.clear();
  await new Promise((resolve) => new ReplyTimeout(6, resolve));
  expect(timeouts).toBe(2);
});
