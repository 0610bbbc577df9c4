import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { tempDir } from "./scratch.ts";

/** Creates a self-signed certificate for 127.0.0.1, and returns the paths of its files. It is its own CA. */
export function makeCertificate(): { cert: string; key: string; ca: string } {
  const folder = tempDir();
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const args =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...args.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  return { cert, key, ca: cert };
}
