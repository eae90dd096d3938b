/**
 * The client of tensord, a server that keeps named tensors in memory and computes on them there.
 * The protocol's generated types are in "tensord/v1".
 */

export { Code } from "@connectrpc/connect";
export { Client } from "./client.js";
export type { Config } from "./config.js";
export type { Stub } from "./connection.js";
export { TensordError } from "./error.js";
export { Dtype } from "./gen/tensord/v1/tensor_pb.js";
export { bfloat16, float16, type HalfFormat } from "./half.js";
export type { SessionOptions } from "./lease.js";
export { type Op, type OpName, Program } from "./program.js";
export type { Results } from "./results.js";
export type { CallOptions } from "./retry.js";
export type { Hits, Lookup, Rows, StoredKey } from "./rows.js";
export type { Session } from "./session.js";
export type { Table } from "./table.js";
export type { Filter, Key, Keys, Scan, Search, TableSteps } from "./table-steps.js";
export { type Elements, type NumberArray, Tensor } from "./tensor.js";
export { at, type Inputs, integer, stored, type Value, type Vector } from "./value.js";
