import type { FastifyPluginCallback } from "fastify";
import { HTML, SCRIPT_HASH, STYLE_HASH } from "../../generated/console.ts";

/** A strict policy, since the page holds a token and shows text that any sender of events can choose. */
const POLICY = [
  "default-src 'none'",
  `script-src ${SCRIPT_HASH}`,
  `style-src ${STYLE_HASH}`,
  "connect-src 'self'",
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join("; ");

const HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy": POLICY,
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-cache",
};

/** The page itself holds no data, so it is served without a token. It asks for one when the API requires it. */
export const consoleRoutes: FastifyPluginCallback = (app, _options, done) => {
  app.get("/", { schema: { hide: true }, config: { access: "public" } }, (_request, reply) =>
    reply.headers(HEADERS).send(HTML),
  );
  done();
};
