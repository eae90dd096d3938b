import assert from "node:assert/strict";
import { test } from "node:test";
import { bfloat16, Dtype, float16, Program, Tensor } from "tensord";

test("halves round to nearest even", () => {
  for (const [{ toBits, fromBits }, infinity] of [
    [float16, 0x7c00],
    [bfloat16, 0x7f80],
  ]) {
    for (let bits = 0; bits < infinity - 1; bits++) {
      const low = fromBits(bits);
      const tie = (low + fromBits(bits + 1)) / 2;
      const near = [low, -low, tie * (1 - 2 ** -52), tie, tie * (1 + 2 ** -52)];
      assert.deepEqual(near.map(toBits), [bits, bits | 0x8000, bits, bits + (bits % 2), bits + 1]);
    }
  }
});

test("halves at the ends of their range", () => {
  const numbers = [1, 65519, 65520, -Infinity, Number.NaN];
  assert.deepEqual(numbers.map(float16.toBits), [0x3c00, 0x7bff, 0x7c00, 0xfc00, 0x7e00]);
  assert.deepEqual([1, 1e300, 1e-300].map(bfloat16.toBits), [0x3f80, 0x7f80, 0]);
});

test("elements are never converted", () => {
  const reason = "DTYPE_UNSUPPORTED";
  assert.throws(() => Tensor.of(Dtype.F32, [1, 2]), { reason, message: /Float32Array/ });
  assert.throws(() => new Tensor(Dtype.F16, [1]).elements(Dtype.U16), { reason });
});

test("elements of unaligned bytes", () => {
  const tensor = new Tensor(Dtype.U16, [2], Buffer.from([9, 1, 0, 2, 0]).subarray(1));
  assert.deepEqual(tensor.elements(Dtype.U16), Uint16Array.of(1, 2));
});

test("elements must fill the shape", () => {
  assert.throws(() => Tensor.of(Dtype.C64, new Float32Array(3)), { reason: "SIZE_MISMATCH" });
  assert.throws(() => new Tensor(Dtype.U8, [-1, 0]), { reason: "INVALID_ARGUMENT" });
});

test("a program refuses what is no value", () => {
  assert.throws(() => new Program().store("x", { name: "docs" }), { message: /stored\(name\)/ });
  assert.throws(() => new Program().store("x", 2n ** 64n), { reason: "VALUE_OUT_OF_RANGE" });
});
