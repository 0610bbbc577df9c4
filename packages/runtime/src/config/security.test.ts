import { parseConfig } from "./load.ts";

const parse = (file) => parseConfig(JSON.stringify(file), "/etc/sketchd/s.yaml", {});
const cluster = (sasl, more) => ({ brokers: ["kafka.example:9092"], ssl: true, sasl, ...more });
const client = {
  mechanism: "oauthbearer",
  tokenUrl: "https://login.example/t",
  clientId: "id",
  clientSecret: "SECRET",
};
const file = { mechanism: "oauthbearer", tokenFile: "/run/token" };
const iam = { mechanism: "aws-iam", region: "us-gov-west-1" };
const plaintext = { ssl: false };

test.each([
  [{ ...client, scope: "a b", extensions: { logicalCluster: "lkc-1" } }, {}],
  [
    { ...client, tokenUrl: "http://[::1]:8080/t" },
    { ...plaintext, brokers: ["localhost:1", "[::1]:1"] },
  ],
  [{ ...client, tokenUrl: "http://login.example/t", allowPlaintext: true }, plaintext],
  [iam, {}],
  [{ mechanism: "plain", username: "u", password: "p" }, plaintext],
])("sasl %j is taken", (sasl, more) => {
  expect(parse({ kafka: cluster(sasl, more) }).kafka.sasl).toEqual(sasl);
});

test("a peer's token file is relative to the configuration, and need not exist yet", () => {
  const us = cluster({ mechanism: "OAUTHBEARER", tokenFile: "token" });
  const { peers } = parse({ kafka: cluster(), peers: { us } });
  expect(peers.get("us").sasl).toEqual({ mechanism: "oauthbearer", tokenFile: "/etc/sketchd/token" });
});

test.each([
  [
    { mechanism: "gssapi" },
    {},
    "sasl.mechanism must be plain or scram-sha-256 or scram-sha-512 or oauthbearer or",
  ],
  [{ mechanism: "plain", username: "u" }, {}, "sasl.password is required"],
  [{ mechanism: "oauthbearer" }, {}, "sasl needs either tokenUrl"],
  [{ ...client, ...file }, {}, "sasl needs either tokenUrl"],
  [{ ...client, clientSecret: undefined }, {}, "sasl.clientSecret is required"],
  [{ ...client, clientSecret: "" }, {}, "sasl.clientSecret must not be empty"],
  [{ ...client, "clientSecret:SECRET": null }, {}, "sasl.clientSecret:… is not a setting"],
  [{ ...file, scope: "a" }, {}, "sasl.scope is not a setting"],
  [{ ...client, tokenUrl: "login.example/SECRET" }, {}, "sasl.tokenUrl must be an https URL"],
  [{ ...client, tokenUrl: "https://id:SECRET@login.example" }, {}, "sasl.tokenUrl has credentials"],
  [
    { ...client, tokenUrl: "http://login.example" },
    {},
    "sasl.tokenUrl would get the client secret unencrypted",
  ],
  [client, plaintext, "sasl would send tokens unencrypted"],
  [file, { ...plaintext, brokers: ["localhost:1", "kafka.example:1"] }, "sasl would send tokens unencrypted"],
  [{ ...file, extensions: { auth: "x" } }, {}, "sasl.extensions.auth must be a name of letters only"],
  [{ ...file, extensions: { a: "x\x01b=c" } }, {}, "sasl.extensions.a must be one line"],
  [iam, plaintext, "sasl needs ssl beside it"],
  [{ ...iam, region: "eu-west-1a" }, {}, "sasl.region must be an AWS region"],
])("sasl %j is refused", (sasl, more, problem) => {
  const load = () => parse({ kafka: cluster(sasl, more) });
  expect(load).toThrow(`kafka.${problem}`);
  expect(load).not.toThrow("SECRET");
});
