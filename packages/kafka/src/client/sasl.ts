// The kinds of SASL settings, and the error for settings that don't work.
import { BrokerMismatch } from "./errors.ts";

export interface PasswordSasl {
  readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
  readonly username: string;
  readonly password: string;
}

export interface ClientCredentials {
  readonly tokenUrl: string;
  readonly clientId: string;
  readonly clientSecret: string;
  readonly scope?: string | undefined;
}

type OAuthSasl = (ClientCredentials | { readonly tokenFile: string }) & {
  readonly mechanism: "oauthbearer";
  readonly extensions?: Readonly<Record<string, string>> | undefined;
  /** Lets tokens go without TLS to brokers that are not on loopback. */
  readonly allowPlaintext?: boolean | undefined;
};

export type TokenSasl = OAuthSasl | { readonly mechanism: "aws-iam"; readonly region: string };

export type Sasl = PasswordSasl | TokenSasl;

/** The security settings don't match the broker's, or yield no token. */
export class SecurityMismatch extends BrokerMismatch {}
