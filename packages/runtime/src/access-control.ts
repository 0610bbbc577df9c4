// Who may make an HTTP request. It is decided before any of the body is read.
import { isIPv4 } from "node:net";
import type { FastifyRequest, onRequestHookHandler } from "fastify";
import { sendProblem } from "./problems.ts";
import { allows, type Right, type Tokens } from "./tokens.ts";

declare module "fastify" {
  interface FastifyContextConfig {
    /** Unless a route says otherwise, a GET reads, and anything else writes. */
    access?: Right | "public";
  }
}

export function isLoopback(host: string): boolean {
  return ["localhost", "::1"].includes(host.toLowerCase()) || (isIPv4(host) && host.startsWith("127."));
}

function accessOf({ method, is404, routeOptions }: FastifyRequest): Right | "public" {
  return routeOptions.config.access ?? (is404 || method === "GET" || method === "HEAD" ? "read" : "write");
}

/** A browser sends no token unasked, so this also keeps other sites' pages out. */
export function requireToken(tokens: Tokens): onRequestHookHandler {
  return (request, reply, done) => {
    const needed = accessOf(request);
    if (needed === "public") return done();
    const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1];
    const held = token === undefined ? undefined : tokens.rightOf(token);
    if (held && allows(held, needed)) return done();
    if (held)
      return void sendProblem(
        reply,
        403,
        "forbidden",
        `this call needs the ${needed} token, and was given the ${held} token`,
      );
    const problem =
      token === undefined
        ? `this call needs the ${needed} token, as Authorization: Bearer TOKEN`
        : "the token is wrong";
    sendProblem(reply.header("www-authenticate", "Bearer"), 401, "unauthorized", problem);
  };
}

/** With no tokens only this machine's programs get in. One of those is a browser, which acts for any page. */
export const refuseOtherSites: onRequestHookHandler = (request, reply, done) => {
  if (accessOf(request) === "public") return done();
  const { host, origin, "sec-fetch-site": site, "sec-fetch-dest": destination } = request.headers;
  // A page can point its own name at 127.0.0.1.
  if (!isLoopback(request.hostname.replace(/^\[(.*)\]$/, "$1"))) {
    return void sendProblem(
      reply,
      403,
      "forbidden",
      "the Host header must be localhost or a loopback address",
    );
  }
  const isLink = request.method === "GET" && destination === "document";
  const isForeign =
    (origin !== undefined && origin !== `${request.protocol}://${host}`) ||
    (site?.endsWith("-site") && !isLink);
  if (isForeign)
    return void sendProblem(reply, 403, "forbidden", "a page of another site may not call sketchd");
  done();
};
