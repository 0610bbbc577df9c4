/** The consumer groups of the installation under `prefix`. */
export const GROUPS = {
  mergers: (prefix: string): string => `${prefix}-mergers`,
  workers: (prefix: string, source: string): string => `${prefix}-workers-${source}`,
  /** An output's transactional id has the same name. */
  output: (prefix: string, name: string): string => `${prefix}-outputs-${name}`,
  replicators: (prefix: string, peer: string): string => `${prefix}-replicators-${peer}`,
  /** This group is in the input's cluster, where other regions' stages may have the same prefix and name. */
  routers: (prefix: string, stage: string, region: string): string =>
    `${prefix}-dedupe-${stage}-routers-${region}`,
  forwarders: (prefix: string, stage: string): string => `${prefix}-dedupe-${stage}-forwarders`,
};
