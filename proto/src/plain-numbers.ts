import protobuf from "protobufjs/minimal.js";

// Every 64-bit field here is an offset, a time or a count, and fits a double. Left alone they decode to Long.
Object.assign(protobuf.util, { Long: undefined });
protobuf.configure();
