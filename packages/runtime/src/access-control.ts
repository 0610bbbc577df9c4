// Decides who may make an HTTP request, before any of its body is read.
import { isIPv4 } from "node:net";
import type { FastifyReply, FastifyRequest, onRequestHookHandler } from "fastify";
import { sendProblem } from "./problems.ts";
import { allows, type Right, type Tokens } from "./secrets/tokens.ts";

declare module "fastify" {
  interface FastifyContextConfig {
    /** The right that a route needs. By default GET and HEAD need `read`, and other methods need `write`. */
    access?: Right | "public";
  }
}

export function isLoopback(host: string): boolean {
  return ["localhost", "::1"].includes(host.toLowerCase()) || (isIPv4(host) && host.startsWith("127."));
}

function accessOf({ method, is404, routeOptions }: FastifyRequest): Right | "public" {
  return routeOptions.config.access ?? (is404 || method === "GET" || method === "HEAD" ? "read" : "write");
}

/** Browsers never add a bearer token on their own, so this also prevents cross-site request forgery. */
export function requireToken(tokens: Tokens): onRequestHookHandler {
  return (request, reply, done) => {
    const needed = accessOf(request);
    if (needed === "public") return done();
    const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1];
    const held = token === undefined ? undefined : tokens.grantOf(token)?.right;
    if (held && allows(held, needed)) return done();
    const need = `this call needs the ${needed} token`;
    if (held) return forbid(reply, `${need}, and was given the ${held} token`);
    const problem = token === undefined ? `${need}, as Authorization: Bearer TOKEN` : "the token is wrong";
    sendProblem(reply.header("www-authenticate", "Bearer"), 401, "unauthorized", problem);
  };
}

/** Without tokens the server listens only on loopback, but a local browser could still call it for any web page. */
export const refuseOtherSites: onRequestHookHandler = (request, reply, done) => {
  if (accessOf(request) === "public") return done();
  const { host, origin, "sec-fetch-site": site, "sec-fetch-dest": destination } = request.headers;
  // Prevents DNS rebinding, in which a site resolves its own name to 127.0.0.1.
  if (!isLoopback(request.hostname.replace(/^\[(.*)\]$/, "$1")))
    return forbid(reply, "the Host header must be localhost or a loopback address");
  const isLink = request.method === "GET" && destination === "document";
  const isForeign =
    (origin !== undefined && origin !== `${request.protocol}://${host}`) ||
    (site?.endsWith("-site") && !isLink);
  if (isForeign) return forbid(reply, "a page of another site may not call sketchd");
  done();
};

function forbid(reply: FastifyReply, detail: string): void {
  sendProblem(reply, 403, "forbidden", detail);
}
