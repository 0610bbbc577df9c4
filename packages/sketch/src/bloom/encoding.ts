import { pb } from "@sketchd/proto";
import { damaged } from "../errors.ts";
import type { Hashes } from "../hash.ts";
import { readMessage, refuseUnknownFields } from "../message.ts";
import { Layer } from "./layer.ts";
import { type BloomOptions, faultOf } from "./options.ts";
import { BLOCK_BYTES, BLOCKS_MAX, BLOCKS_MIN, BLOCKS_PER_KEY_MAX } from "./sizing.ts";

const WHAT = "Bloom filter";
/** A history would hold terabytes before it came to this. */
const LEVEL_MAX = 65_535;

interface Parts {
  readonly options: BloomOptions;
  readonly hashes: Hashes;
  readonly layers: Layer[];
}

export function writeBloom({ options: { capacity, errorRate }, hashes, layers }: Parts): Uint8Array {
  const bytes = new Uint8Array(hashes.buffer, hashes.byteOffset, hashes.byteLength);
  return pb.Bloom.encode({ hashes: bytes, layers, capacity, errorRate }).finish();
}

/** Checks everything, and only then copies. */
export function readBloom(bytes: Uint8Array): Parts {
  const message = readMessage(WHAT, pb.Bloom, bytes);
  const options = { capacity: message.capacity, errorRate: message.errorRate };
  const fault = faultOf(options);
  if (fault) throw damaged(WHAT, fault);
  if (message.hashes.length % 8 !== 0) throw damaged(WHAT, "its last hash is cut short");
  const stored = message.layers as pb.BloomLayer[];
  stored.forEach(checkLayer);

  const layers = stored.map(({ history, level, bits, blocksPerKey }) => {
    const layer = new Layer(history, level, { blocks: bits.length / BLOCK_BYTES, blocksPerKey });
    layer.or(bits);
    return layer;
  });
  if (new Set(layers.map(({ name }) => name)).size < layers.length)
    throw damaged(WHAT, "a layer comes twice");
  return { options, hashes: new Uint32Array(new Uint8Array(message.hashes).buffer), layers };
}

function checkLayer(layer: pb.BloomLayer): void {
  refuseUnknownFields(WHAT, layer);
  const { level, bits, blocksPerKey } = layer;
  const blocks = bits.length / BLOCK_BYTES;
  if (!Number.isInteger(blocks) || blocks < BLOCKS_MIN || blocks > BLOCKS_MAX) {
    throw damaged(WHAT, `a layer has ${bits.length} bytes`);
  }
  if (blocksPerKey < 1 || blocksPerKey > BLOCKS_PER_KEY_MAX) {
    throw damaged(WHAT, `a layer has ${blocksPerKey} blocks a key`);
  }
  if (level > LEVEL_MAX) throw damaged(WHAT, `a layer has the level ${level}`);
}
