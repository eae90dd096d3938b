import { create } from "@bufbuild/protobuf";
import { invalid } from "./error.js";
import { type NumberArray, Tensor, typedVector } from "./tensor.js";
import * as v1 from "./v1.js";

/**
 * A vector as JavaScript has it. A typed array keeps its dtype. A plain array's elements must be of
 * one type, and become string, bool, i64 for `bigint`, or f64 for `number`.
 */
export type Vector =
  NumberArray | readonly string[] | readonly boolean[] | readonly bigint[] | readonly number[];

/**
 * An input of a step: a `stored` tensor, a parameter or a step's result in the same program, a
 * small Tensor or Vector, a string, or a weak scalar. A `number` is a float, even 2; a `bigint` is
 * an integer. A string is a tensor of rank 0, and never a tensor's name.
 */
export type Value = v1.Operand | Tensor | Vector | string | number | bigint | boolean;

/** Values by name, such as the inputs of text or of a stored program, or a table's columns. */
export type Inputs = Readonly<Record<string, Value>> | ReadonlyMap<string, Value>;

/** The tensor of this name in the session, as it is before the program's writes. */
export function stored(name: string): v1.Operand {
  return create(v1.OperandSchema, { source: { case: "stored", value: name } });
}

/** A constant for an op's parameter, such as the `k` of "topK". */
export function integer(value: number | bigint): v1.Integer {
  return create(v1.IntegerSchema, { source: { case: "value", value: int64(value) } });
}

/** The subscript that selects one position of an axis. */
export function at(position: number | bigint): v1.Subscript {
  return create(v1.SubscriptSchema, { kind: { case: "at", value: integer(position) } });
}

export function entries(inputs: Inputs): [string, Value][] {
  return inputs instanceof Map ? [...inputs] : Object.entries(inputs);
}

export function operand(value: Value): v1.Operand {
  if (value instanceof Tensor) {
    return create(v1.OperandSchema, { source: { case: "literal", value: value.toProto() } });
  }
  if (typeof value === "string") return operand(Tensor.of(v1.Dtype.STRING, [value], []));
  if (Array.isArray(value)) return operand(plainVector(value));
  if (ArrayBuffer.isView(value)) return operand(typedVector(value));
  if (value && typeof value === "object" && "source" in value) return value;
  return create(v1.OperandSchema, { source: { case: "scalar", value: { kind: scalar(value) } } });
}

/** Returns an i64. A number beyond 2^53 may have lost digits, so it is refused. */
export function int64(value: number | bigint): bigint {
  if (typeof value === "bigint" && value === BigInt.asIntN(64, value)) return value;
  if (Number.isSafeInteger(value)) return BigInt(value);
  const wanted = typeof value === "bigint" ? "an i64" : "a safe integer or a bigint";
  throw invalid(`${value} is not ${wanted}`, "VALUE_OUT_OF_RANGE");
}

function plainVector(list: readonly unknown[]): Tensor {
  if (isAll(list, "string")) return Tensor.of(v1.Dtype.STRING, list);
  if (isAll(list, "number")) return typedVector(Float64Array.from(list));
  if (isAll(list, "bigint")) return typedVector(BigInt64Array.from(list, int64));
  if (isAll(list, "boolean")) return Tensor.of(v1.Dtype.BOOL, Uint8Array.from(list, Number));
  throw invalid(
    "an array holds only strings, numbers, bigints or booleans; for a matrix, use a Tensor",
    "DTYPE_UNSUPPORTED",
  );
}

type Primitives = { string: string; number: number; bigint: bigint; boolean: boolean };

/** Unlike `every`, this looks at the holes of a sparse array too. */
function isAll<T extends keyof Primitives>(
  list: readonly unknown[],
  type: T,
): list is Primitives[T][] {
  return list.findIndex((element) => typeof element !== type) < 0;
}

function scalar(value: unknown): v1.Scalar["kind"] {
  if (typeof value === "number") return { case: "floatValue", value };
  if (typeof value === "boolean") return { case: "boolValue", value };
  if (typeof value !== "bigint") {
    throw invalid("an input is a Tensor, an array, a scalar, a local value or stored(name)");
  }
  if (value === BigInt.asIntN(64, value)) return { case: "intValue", value };
  if (value === BigInt.asUintN(64, value)) return { case: "uintValue", value };
  throw invalid(`${value} does not fit in 64 bits`, "VALUE_OUT_OF_RANGE");
}
