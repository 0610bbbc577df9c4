// Amazon MSK's IAM login: OAUTHBEARER, with a presigned kafka-cluster:Connect request as the token.
import { messageOf } from "@sketchd/core";
import { SecurityMismatch } from "./sasl.ts";
import { type Issuer, redact } from "./tokens.ts";

/** Signs with the credentials that the AWS SDK's default chain finds. It looks for them again for each token. */
export function awsSigner(region: string, setting: string): Issuer {
  return async () => {
    // The signer loads much of the AWS SDK, which no other login needs.
    const { generateAuthToken } = await import("aws-msk-iam-sasl-signer-js");
    const { token, expiryTime } = await generateAuthToken({ region }).catch((error: Error) => {
      const Failure = error.name === "CredentialsProviderError" ? SecurityMismatch : Error;
      throw new Failure(`${setting} gets no AWS credentials (${redact(messageOf(error))})`);
    });
    return { value: token, expiresAt: expiryTime };
  };
}
