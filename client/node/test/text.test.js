import assert from "node:assert/strict";
import { test } from "node:test";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { Dtype, Program, Tensor } from "tensord";
import { ProgramSchema } from "tensord/v1";
import { checkText } from "../dist/text.js";

const hex = (digits) => Buffer.from(digits.replaceAll(" ", ""), "hex");

test("a string is its length and then its UTF-8, with NUL and U+FEFF kept", () => {
  const strings = ["", "a\0", "\uFEFFé", "😀\uFFFD"];
  const bytes = hex("00000000 02000000 6100 05000000 efbbbf c3a9 07000000 f09f9880 efbfbd");
  assert.deepEqual(Buffer.from(Tensor.of(Dtype.STRING, strings, [2, 2]).bytes), bytes);
  assert.deepEqual(new Tensor(Dtype.STRING, [4], bytes).elements(Dtype.STRING), strings);
  assert.deepEqual(new Tensor(Dtype.STRING, [2]).elements(Dtype.STRING), ["", ""]);
});

test("text that is not valid is refused, and never replaced", () => {
  const reason = "INVALID_UTF8";
  for (const text of ["\uD83D", "a\uDE00", "\uDE00\uD83D"]) {
    assert.throws(() => Tensor.of(Dtype.STRING, ["fine", text]), { reason });
    assert.throws(() => checkText(Program.fromText(`x == "${text}"`).definition), { reason });
    assert.throws(() => checkText(Program.fromText("1", { [text]: 1 }).definition), { reason });
  }
  for (const bytes of ["01000000 ff", "03000000 eda080", "02000000 c080"]) {
    const tensor = new Tensor(Dtype.STRING, [], hex(bytes));
    assert.throws(() => tensor.elements(Dtype.STRING), { reason });
  }
});

test("strings must fill the shape", () => {
  const reason = "SIZE_MISMATCH";
  assert.throws(() => Tensor.of(Dtype.STRING, ["a", "b"], [3]), { reason });
  for (const bytes of ["", "0100", "02000000 61", "01000000 61 00", "ffffffff"]) {
    assert.throws(() => new Tensor(Dtype.STRING, [1], hex(bytes)), { reason });
  }
});

test("only an array of strings makes strings", () => {
  for (const elements of ["abc", [1], ["a", null], new Array(1), new Uint8Array(4)]) {
    assert.throws(() => Tensor.of(Dtype.STRING, elements), { reason: "DTYPE_UNSUPPORTED" });
  }
});

test("an input of text may be called __proto__", () => {
  const { body } = Program.fromText("__proto__", { ["__proto__"]: "a" }).definition;
  const sent = fromBinary(ProgramSchema, toBinary(ProgramSchema, body));
  assert.deepEqual(Object.keys(sent.inputs), ["__proto__"]);
});
