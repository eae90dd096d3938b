import { endianness } from "node:os";
import { create } from "@bufbuild/protobuf";
import { invalid } from "./error.js";
import { Dtype, type Tensor as TensorProto, TensorSchema } from "./gen/tensord/v1/tensor_pb.js";
import { decode, encode, holds, LENGTH_BYTES } from "./text.js";

if (endianness() !== "LE") throw new Error("tensord needs a little-endian machine");

const ARRAYS = {
  [Dtype.U8]: Uint8Array,
  [Dtype.U16]: Uint16Array,
  [Dtype.U32]: Uint32Array,
  [Dtype.U64]: BigUint64Array,
  [Dtype.I8]: Int8Array,
  [Dtype.I16]: Int16Array,
  [Dtype.I32]: Int32Array,
  [Dtype.I64]: BigInt64Array,
  [Dtype.F32]: Float32Array,
  [Dtype.F64]: Float64Array,
  [Dtype.BOOL]: Uint8Array,
  [Dtype.F16]: Uint16Array,
  [Dtype.BF16]: Uint16Array,
  [Dtype.C64]: Float32Array,
  [Dtype.C128]: Float64Array,
};

/** The dtypes that share the arrays of others. */
const BORROWERS = [Dtype.BOOL, Dtype.F16, Dtype.BF16, Dtype.C64, Dtype.C128];

type Numeric = keyof typeof ARRAYS;
type Known = Numeric | Dtype.STRING;

/**
 * The array that holds a dtype, which is a typed array for all but string. A bool is a byte; f16
 * and bf16 are bits, which `float16` and `bfloat16` convert; a complex element takes two entries,
 * the real part first.
 */
export type Elements<D extends Known> = D extends Numeric
  ? (typeof ARRAYS)[D]["prototype"]
  : readonly string[];

/** The typed array of any dtype. */
export type NumberArray = Elements<Numeric>;

/** A tensor in this process: a dtype, a shape, and elements in row-major order. */
export class Tensor {
  readonly dtype: Known;
  /** The extent of each axis: none for a single element. */
  readonly shape: readonly number[];
  /** The elements as they travel. A string is its length in 4 bytes and then its UTF-8. */
  readonly bytes: Uint8Array;

  /**
   * A tensor that shares the memory of a typed array, or copies strings. By default it is a vector.
   * A string that has a lone surrogate fails with INVALID_UTF8.
   */
  static of<D extends Known>(dtype: D, elements: Elements<D>, shape?: readonly number[]): Tensor {
    const array = dtype === Dtype.STRING ? Array : arrayFor(dtype);
    if (!(elements instanceof array)) {
      throw invalid(`${nameOf(dtype)} takes its elements as ${array.name}`, "DTYPE_UNSUPPORTED");
    }
    if (!ArrayBuffer.isView(elements)) {
      return new Tensor(dtype, shape ?? [elements.length], encode(elements));
    }
    const bytes = new Uint8Array(elements.buffer, elements.byteOffset, elements.byteLength);
    return new Tensor(dtype, shape ?? [Math.floor(bytes.length / sizeOf(dtype))], bytes);
  }

  /** A tensor that shares the bytes of a message. */
  static fromProto({ dtype, shape, data }: TensorProto): Tensor {
    return new Tensor(dtype, shape.map(Number), data);
  }

  /** A tensor that shares little-endian `bytes`. By default it is all zeros, or empty strings. */
  constructor(dtype: Dtype, shape: readonly number[], bytes?: Uint8Array) {
    if (!shape.every((extent) => Number.isSafeInteger(extent) && extent >= 0)) {
      throw invalid(`[${shape}] is not a list of extents`);
    }
    const count = shape.reduce((product, extent) => product * extent, 1);
    const size = count * sizeOf(dtype);
    this.dtype = dtype as Known;
    this.shape = [...shape];
    this.bytes = bytes ?? new Uint8Array(size);
    if (dtype === Dtype.STRING ? !holds(this.bytes, count) : this.bytes.length !== size) {
      throw invalid(`${this.bytes.length} bytes do not make a tensor of ${this}`, "SIZE_MISMATCH");
    }
  }

  /**
   * Returns the elements, in the tensor's own memory where that is aligned; strings are decoded at
   * each call. Nothing is converted: `dtype` must be the tensor's.
   */
  elements<D extends Known>(dtype: D): Elements<D> {
    if (dtype !== this.dtype) {
      throw invalid(`a tensor of ${this} has no elements of ${nameOf(dtype)}`, "DTYPE_UNSUPPORTED");
    }
    if (dtype === Dtype.STRING) return decode(this.bytes) as Elements<Dtype.STRING> as Elements<D>;
    const array = arrayFor(dtype);
    const size = array.BYTES_PER_ELEMENT;
    const bytes = this.bytes.byteOffset % size ? new Uint8Array(this.bytes) : this.bytes;
    return new array(bytes.buffer, bytes.byteOffset, bytes.length / size) as Elements<D>;
  }

  /** Returns a message that shares the tensor's bytes. */
  toProto(): TensorProto {
    const shape = this.shape.map(BigInt);
    return create(TensorSchema, { dtype: this.dtype, shape, data: this.bytes });
  }

  /** The dtype and the shape as the server writes them: "f32[2,3]". */
  toString(): string {
    return `${nameOf(this.dtype)}[${this.shape}]`;
  }
}

/** Returns the vector that shares a typed array's memory, in that array's own dtype. */
export function typedVector(elements: NumberArray): Tensor {
  for (const [key, array] of Object.entries(ARRAYS)) {
    const dtype: Numeric = Number(key);
    if (!BORROWERS.includes(dtype) && elements instanceof array) return Tensor.of(dtype, elements);
  }
  throw invalid(`no dtype has its elements in a ${elements.constructor.name}`, "DTYPE_UNSUPPORTED");
}

interface ArrayClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): NumberArray;
  readonly BYTES_PER_ELEMENT: number;
}

function arrayFor(dtype: Dtype): ArrayClass {
  if (Object.hasOwn(ARRAYS, dtype)) return ARRAYS[dtype as Numeric];
  throw invalid(`${dtype} is not a dtype`, "DTYPE_UNSUPPORTED");
}

/** An element's size, without a string's text. */
function sizeOf(dtype: Dtype): number {
  if (dtype === Dtype.STRING) return LENGTH_BYTES;
  const parts = dtype === Dtype.C64 || dtype === Dtype.C128 ? 2 : 1;
  return parts * arrayFor(dtype).BYTES_PER_ELEMENT;
}

function nameOf(dtype: Dtype): string {
  return String(Dtype[dtype]).toLowerCase();
}
