// A reverse proxy that serves sketchd under a path prefix, and can fail as proxies do.
import { once } from "node:events";
import { createServer, request } from "node:http";

const PREFIX = "/tools/sketchd";

export async function startProxy(target: string) {
  const faults = { cutsCsv: false, hidesCut: false, forbids: false };
  const server = createServer((incoming, outgoing) => {
    const { url, method, headers } = incoming;
    if (!url.startsWith(PREFIX)) return outgoing.writeHead(404).end();
    if (faults.forbids && url.includes("/v1/")) return outgoing.writeHead(403).end("<h1>Forbidden</h1>");
    const forwarded = request(target + url.slice(PREFIX.length), { method, headers }, (response) => {
      outgoing.writeHead(response.statusCode, response.headers);
      if (faults.hidesCut && headers.accept === "text/csv")
        return response.once("data", (chunk) => outgoing.end(chunk.subarray(0, chunk.indexOf("\n") + 4)));
      if (!faults.cutsCsv || headers.accept !== "text/csv") return response.pipe(outgoing);
      // It cuts after a whole line, where the text alone shows nothing amiss.
      response.once("data", (chunk) =>
        outgoing.write(chunk.subarray(0, chunk.indexOf("\n") + 1), () => outgoing.destroy()),
      );
    });
    incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}${PREFIX}`,
    faults,
    close: () => (server.close(), server.closeAllConnections()),
  };
}
