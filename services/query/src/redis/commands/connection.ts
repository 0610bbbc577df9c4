// The commands that clients use to set up a connection and to check its health.
import { noAuth, RedisError, wrongArity } from "../errors.ts";
import { OK, type Reply, simple } from "../replies.ts";
import { bytesOf, excerpt, integerOf, lowerCase, type Word } from "../words.ts";
import { ALL, type Client, type Commands, type Outcome } from "./command.ts";

/** The Redis release whose replies are imitated. Clients choose their commands by this version. */
const REDIS_VERSION = "7.0.0";
const NAME_BYTES_MAX = 1024;
const PONG = simple("PONG");

const CLIENT_SUBCOMMANDS: Commands = {
  id: { arity: [0, 0], run: ({ id }) => id },
  getname: { arity: [0, 0], run: ({ name }) => name },
  setname: { arity: [1, 1], run: (client, [name]) => ((client.name = nameOf(name!)), OK) },
  // No command lists the clients, so their information is not stored.
  setinfo: { arity: [2, 2], run: () => OK },
  tracking: { arity: [1, ALL], run: track },
  caching: { arity: [1, 1], run: allowCaching },
};

export const CONNECTION_COMMANDS: Commands = {
  ping: { arity: [0, 1], run: (_client, [message]) => (message === undefined ? PONG : bytesOf(message)) },
  echo: { arity: [1, 1], run: (_client, [message]) => bytesOf(message!) },
  select: { arity: [1, 1], run: select },
  // AUTH and HELLO are barriers, since they decide which later commands are permitted.
  auth: {
    arity: [1, 2],
    needsNoAuth: true,
    isBarrier: () => true,
    run: (client, args) => logIn(client, args.at(-1)!),
  },
  hello: { arity: [0, ALL], needsNoAuth: true, isBarrier: () => true, run: hello },
  client: { arity: [1, ALL], run: clientCommand },
  info: { arity: [0, ALL], run: info },
};

function select(_client: Client, [index]: readonly Word[]): Reply {
  if (integerOf(index!) === 0n) return OK;
  throw new RedisError("ERR DB index is out of range");
}

/** The token alone decides, so any user name will do. */
function logIn(client: Client, token: Word): Reply {
  if (!client.tokens) throw new RedisError("ERR AUTH <password> called without any password configured");
  const grant = client.tokens.grantOf(bytesOf(token));
  if (grant?.right !== "read" && grant?.right !== "write")
    throw new RedisError("WRONGPASS the password must be the read or the write token");
  client.grant = grant;
  return OK;
}

function hello(client: Client, [version, ...options]: readonly Word[]): Reply {
  const message = "ERR Protocol version is not an integer or out of range";
  const protocol = version === undefined ? client.protocol : Number(integerOf(version, message));
  if (protocol !== 2 && protocol !== 3) throw new RedisError("NOPROTO unsupported protocol version");
  let { name } = client;
  for (let at = 0; at < options.length;) {
    const option = options[at++]!;
    const values = options.slice(at, (at += lowerCase(option) === "auth" ? 2 : 1));
    if (lowerCase(option) === "auth" && values[1] !== undefined) logIn(client, values[1]);
    else if (lowerCase(option) === "setname" && values[0] !== undefined) name = nameOf(values[0]);
    else throw new RedisError(`ERR Syntax error in HELLO option '${excerpt(option)}'`);
  }
  if (!client.grant?.right) throw noAuth();
  [client.protocol, client.name] = [protocol, name];
  const fields = { server: "sketchd", version: REDIS_VERSION, proto: protocol, id: client.id };
  return new Map<Reply, Reply>(
    Object.entries({ ...fields, mode: "standalone", role: "master", modules: [] }),
  );
}

function nameOf(word: Word): Buffer | null {
  if (word.length > NAME_BYTES_MAX)
    throw new RedisError(`ERR a client's name may have ${NAME_BYTES_MAX} bytes`);
  if (/^[!-~]*$/.test(word)) return word.length > 0 ? bytesOf(word) : null;
  throw new RedisError("ERR Client names cannot contain spaces, newlines or special characters.");
}

/** Only OPTIN is accepted, in which a client names the replies that it caches. `Connection` invalidates those at once. */
function track(client: Client, words: readonly Word[]): Reply {
  const mode = words.map(lowerCase).join(" ");
  if (mode === "off") return OK;
  if (mode !== "on optin" || client.protocol !== 3)
    throw new RedisError(
      "ERR sketchd has only CLIENT TRACKING ON OPTIN, in RESP3; turn the client's cache off",
    );
  client.hasTracked = true;
  return OK;
}

function allowCaching({ hasTracked, protocol }: Client, [answer]: readonly Word[]): Reply {
  if (hasTracked && protocol === 3 && lowerCase(answer!) === "yes") return OK;
  throw new RedisError("ERR CLIENT CACHING takes only YES, after CLIENT TRACKING ON OPTIN");
}

function clientCommand(client: Client, [word, ...args]: readonly Word[]): Outcome {
  const name = lowerCase(word!);
  const subcommand = Object.hasOwn(CLIENT_SUBCOMMANDS, name) ? CLIENT_SUBCOMMANDS[name] : undefined;
  if (!subcommand) {
    const known = Object.keys(CLIENT_SUBCOMMANDS).join(", ").toUpperCase();
    throw new RedisError(`ERR unknown subcommand '${excerpt(word!)}'. sketchd has CLIENT ${known}.`);
  }
  if (args.length < subcommand.arity[0] || args.length > subcommand.arity[1])
    throw wrongArity(`client|${name}`);
  return subcommand.run(client, args);
}

function info({ version }: Client, words: readonly Word[]): Reply {
  const sections = {
    Server: [`redis_version:${REDIS_VERSION}`, `sketchd_version:${version}`, "redis_mode:standalone"],
    Persistence: ["loading:0"],
    Replication: ["role:master"],
    Cluster: ["cluster_enabled:0"],
  };
  const wanted = new Set(words.map(lowerCase));
  const wantsAll = wanted.size === 0 || ["default", "all", "everything"].some((name) => wanted.has(name));
  return Object.entries(sections)
    .filter(([title]) => wantsAll || wanted.has(title.toLowerCase()))
    .map(([title, lines]) => [`# ${title}`, ...lines, ""].join("\r\n"))
    .join("\r\n");
}
