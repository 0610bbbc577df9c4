// A broker with TLS, SASL and an authorizer that denies whatever no ACL allows.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeCertificate } from "../certificates.ts";
import { freePort, tempDir } from "../scratch.ts";
import { startKafka } from "./cluster.ts";
import { AUDIENCE, ISSUER, makeSigner } from "./oauth.ts";

/** Every user's password, under every SASL mechanism. */
export const PASSWORD = "c0rrect-h0rse";
/** The lifetime of a SCRAM-SHA-256 login. Logins by the other mechanisms last five times as long. */
export const SHORT_SESSION_MS = 1500;

function makeCertificates() {
  const folder = tempDir();
  function make(name: string, subject: string, ...more: string[]) {
    const [cert, key] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
    const request = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(" ");
    execFileSync("openssl", [...request, "-subj", subject, "-out", cert, "-keyout", key, ...more], {
      stdio: "pipe",
    });
    return { cert, key };
  }
  const authority = make("authority", "/CN=Test authority");
  const signed = ["-CA", authority.cert, "-CAkey", authority.key, "-addext", "basicConstraints=CA:FALSE"];
  return {
    ca: authority.cert,
    broker: make("broker", "/CN=broker", ...signed, "-addext", "subjectAltName=IP:127.0.0.1"),
    client: make("client", "/O=Ada's shop, Ltd/CN=sketchd", ...signed),
    stranger: makeCertificate(),
  };
}

export async function startSecuredKafka(users: readonly string[]) {
  const files = makeCertificates();
  const keystore = join(tempDir(), "broker.pem");
  writeFileSync(
    keystore,
    Buffer.concat([files.broker.key, files.broker.cert].map((file) => readFileSync(file))),
  );
  const port = await freePort();
  const modules = "org.apache.kafka.common.security";
  const plainUsers = users.map((user) => `user_${user}="${PASSWORD}"`).join(" ");
  const scram = ["SCRAM-SHA-256", "SCRAM-SHA-512"];

  const signer = makeSigner();
  const oauth = "listener.name.client.oauthbearer";

  const cluster = await startKafka({
    linkPorts: [{ port, advertised: port }],
    formatWith: scram.flatMap((mechanism) =>
      users.flatMap((user) => ["--add-scram", `${mechanism}=[name=${user},password=${PASSWORD}]`]),
    ),
    systemProperties: [`org.apache.kafka.sasl.oauthbearer.allowed.urls=${signer.jwksUrl}`],
    debug: ["kafka.authorizer.logger"],
    settings: {
      "listener.security.protocol.map": "CLIENT:SASL_SSL,LINK:SSL,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
      "ssl.keystore.type": "PEM",
      "ssl.keystore.location": keystore,
      "ssl.truststore.type": "PEM",
      "ssl.truststore.location": files.ca,
      "listener.name.link.ssl.client.auth": "required",
      "sasl.enabled.mechanisms": ["PLAIN", "OAUTHBEARER", ...scram].join(),
      "listener.name.client.plain.sasl.jaas.config": `${modules}.plain.PlainLoginModule required ${plainUsers};`,
      "listener.name.client.scram-sha-256.sasl.jaas.config": `${modules}.scram.ScramLoginModule required;`,
      "listener.name.client.scram-sha-512.sasl.jaas.config": `${modules}.scram.ScramLoginModule required;`,
      [`${oauth}.sasl.jaas.config`]: `${modules}.oauthbearer.OAuthBearerLoginModule required;`,
      [`${oauth}.sasl.server.callback.handler.class`]: `${modules}.oauthbearer.OAuthBearerValidatorCallbackHandler`,
      "sasl.oauthbearer.jwks.endpoint.url": signer.jwksUrl,
      "sasl.oauthbearer.expected.audience": AUDIENCE,
      "sasl.oauthbearer.expected.issuer": ISSUER,
      "sasl.oauthbearer.clock.skew.seconds": 0,
      "connections.max.reauth.ms": 5 * SHORT_SESSION_MS,
      "listener.name.client.scram-sha-256.connections.max.reauth.ms": SHORT_SESSION_MS,
      "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
      "allow.everyone.if.no.acl.found": false,
      // Clients of the plain-text listeners are this user.
      "super.users": "User:ANONYMOUS",
    },
  });
  const node = cluster.nodes[0]!;

  /** What the authorizer has decided, as "User:ada Allowed READ Topic clicks for Fetch". */
  function decisions(): string[] {
    const pattern =
      /Principal = (.+) is (\w+) operation = (\w+) .* on resource = (\w+):LITERAL:(\S+) for request = (\w+)/g;
    const all = Array.from(
      node.logged().matchAll(pattern),
      ([, user, decision, operation, type, name, request]) =>
        `${user} ${decision} ${operation} ${type} ${name} for ${request}`,
    );
    return [...new Set(all)];
  }

  return {
    files,
    /** Signs the JWTs that the broker's validator accepts. */
    sign: signer.sign,
    saslBrokers: cluster.brokers,
    /** A listener that requires a client certificate, and has no SASL. */
    tlsBrokers: [`127.0.0.1:${port}`],
    /** A listener on which every request is allowed. */
    plainBrokers: [`127.0.0.1:${node.internalPort}`],
    decisions,
    stop: () => cluster.stop(),
  };
}
