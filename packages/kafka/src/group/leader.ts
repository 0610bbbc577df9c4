import { assignTopics } from "./assignor.ts";
import { encodeAssignment, type MemberInfo, type MergerState } from "./protocol.ts";
import { assignShards } from "./shard-assignor.ts";
import type { Candidate } from "./targets.ts";

/** What a group's leader does: chooses the assignor, and returns each member's encoded assignment, in order. */
export function assignGroup(
  members: readonly MemberInfo[],
  partitionCounts: ReadonlyMap<string, number>,
): Buffer[] {
  const candidates = members.flatMap((member) => (member.merger ? candidateOf(member, member.merger) : []));
  const [deltas] = partitionCounts;
  // A merger of release 0.1.0 never gets warm, so a group that has one moves shards as the other groups do.
  if (!deltas || candidates.length < members.length)
    return assignTopics(members, partitionCounts).map((partitions) => encodeAssignment(partitions));
  const [topic, shardCount] = deltas;
  return assignShards(candidates, shardCount).map(({ owned, ...plan }) =>
    encodeAssignment(
      owned.map((partition) => ({ topic, partition })),
      plan,
    ),
  );
}

function candidateOf({ owned, former }: MemberInfo, state: MergerState): Candidate {
  const shardsOf = (keys: readonly string[]): Set<number> =>
    new Set(keys.map((key) => Number(key.split("/")[1])));
  return {
    rack: state.rack,
    standbyCount: state.standbyCount,
    isLeaving: state.isLeaving,
    owned: shardsOf(owned),
    former: shardsOf(former),
    standbys: new Set(state.standbys),
    warm: new Set(state.warm),
    targetOwned: new Set(state.targetOwned),
    targetStandbys: new Set(state.targetStandbys),
  };
}
