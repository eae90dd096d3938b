import { endianness } from "node:os";
import { create } from "@bufbuild/protobuf";
import { invalid } from "./error.js";
import { Dtype, type Tensor as TensorProto, TensorSchema } from "./gen/tensord/v1/tensor_pb.js";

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

type Known = keyof typeof ARRAYS;

/**
 * The typed array that holds a dtype. A bool is a byte; f16 and bf16 are bits, which `float16` and
 * `bfloat16` convert; a complex element takes two entries, the real part first.
 */
export type Elements<D extends Known> = (typeof ARRAYS)[D]["prototype"];

/** A tensor in this process: a dtype, a shape, and elements in row-major order. */
export class Tensor {
  readonly dtype: Known;
  /** The extent of each axis: none for a single number. */
  readonly shape: readonly number[];
  readonly bytes: Uint8Array;

  /** A tensor that shares the memory of `elements`. By default it is a vector. */
  static of<D extends Known>(dtype: D, elements: Elements<D>, shape?: readonly number[]): Tensor {
    const array = arrayFor(dtype);
    if (!(elements instanceof array)) {
      throw invalid(`the elements of ${nameOf(dtype)} go in a ${array.name}`, "DTYPE_UNSUPPORTED");
    }
    const bytes = new Uint8Array(elements.buffer, elements.byteOffset, elements.byteLength);
    return new Tensor(dtype, shape ?? [Math.floor(bytes.length / sizeOf(dtype))], bytes);
  }

  /** A tensor that shares the bytes of a message. */
  static fromProto({ dtype, shape, data }: TensorProto): Tensor {
    return new Tensor(dtype, shape.map(Number), data);
  }

  /** A tensor that shares little-endian `bytes`. By default it is all zeros. */
  constructor(dtype: Dtype, shape: readonly number[], bytes?: Uint8Array) {
    if (!shape.every((extent) => Number.isSafeInteger(extent) && extent >= 0)) {
      throw invalid(`[${shape}] is not a list of extents`);
    }
    const size = shape.reduce((product, extent) => product * extent, sizeOf(dtype));
    this.dtype = dtype as Known;
    this.shape = [...shape];
    this.bytes = bytes ?? new Uint8Array(size);
    if (this.bytes.length !== size) {
      throw invalid(`${this.bytes.length} bytes do not make a tensor of ${this}`, "SIZE_MISMATCH");
    }
  }

  /**
   * Returns the elements, in the tensor's own memory where that is aligned. Nothing is converted:
   * `dtype` must be the tensor's.
   */
  elements<D extends Known>(dtype: D): Elements<D> {
    if (dtype !== this.dtype) {
      throw invalid(`a tensor of ${this} has no elements of ${nameOf(dtype)}`, "DTYPE_UNSUPPORTED");
    }
    const array = arrayFor(dtype);
    const size = array.BYTES_PER_ELEMENT;
    const bytes = this.bytes.byteOffset % size ? new Uint8Array(this.bytes) : this.bytes;
    return new array(bytes.buffer, bytes.byteOffset, bytes.length / size);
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

interface ArrayClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): Elements<Known>;
  readonly BYTES_PER_ELEMENT: number;
}

function arrayFor(dtype: Dtype): ArrayClass {
  if (Object.hasOwn(ARRAYS, dtype)) return ARRAYS[dtype as Known];
  throw invalid(`${dtype} is not a dtype`, "DTYPE_UNSUPPORTED");
}

function sizeOf(dtype: Dtype): number {
  const parts = dtype === Dtype.C64 || dtype === Dtype.C128 ? 2 : 1;
  return parts * arrayFor(dtype).BYTES_PER_ELEMENT;
}

function nameOf(dtype: Dtype): string {
  return String(Dtype[dtype]).toLowerCase();
}
