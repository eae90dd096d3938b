import assert from "node:assert/strict";
import { test } from "node:test";
import { Dtype, Program, Tensor } from "tensord";
import { Table_Function } from "tensord/v1";
import { stage } from "../dist/staging.js";

/** Returns the body of a program to which `add` has added steps on a table. */
function bodyOf(add) {
  const program = new Program();
  add(program.table("t"));
  return program.definition.body;
}

const literals = (step) => step.inputs.map(({ source }) => Tensor.fromProto(source.value));

test("keys that are numbers or bigints become exact i64", () => {
  const [step] = bodyOf((t) => t.delete([1, -(2n ** 63n), 2 ** 53 - 1])).steps;
  const exact = BigInt64Array.of(1n, -(2n ** 63n), 2n ** 53n - 1n);
  assert.deepEqual(literals(step)[0].elements(Dtype.I64), exact);
  for (const key of [2 ** 53, 1.5, Number.NaN, 2n ** 63n]) {
    assert.throws(() => bodyOf((t) => t.delete([key])), { reason: "VALUE_OUT_OF_RANGE" });
  }
  assert.throws(() => bodyOf((t) => t.scan({ after: 2 ** 53 })), { reason: "VALUE_OUT_OF_RANGE" });
});

test("an array's elements decide its dtype, and must agree", () => {
  const arrays = [["a"], [1], [1n], [true], Float32Array.of(1), Buffer.of(1), Uint16Array.of(1)];
  const [step] = bodyOf((t) => t.upsert(["k"], { ...arrays })).steps;
  const dtypes = literals(step).map(({ dtype }) => Dtype[dtype]);
  assert.deepEqual(dtypes.slice(1), ["STRING", "F64", "I64", "BOOL", "F32", "U8", "U16"]);
  for (const x of [["a", 1], [1, null], [[1]], new Array(1), new Uint8ClampedArray(1)]) {
    assert.throws(() => bodyOf((t) => t.upsert(["k"], { x })), { reason: "DTYPE_UNSUPPORTED" });
  }
});

test("a column or a parameter may have the name of an object's property", () => {
  const names = ["__proto__", "constructor"];
  const pairs = names.map((name) => [name, 1]);
  for (const values of [new Map(pairs), Object.fromEntries(pairs)]) {
    assert.deepEqual(bodyOf((t) => t.upsert([1], values)).steps[0].op.value.columns, names);
    assert.deepEqual(bodyOf((t) => t.deleteWhere("x", values)).steps[0].op.value.parameters, names);
  }
});

test("an empty batch in plain arrays is no upsert, unless its values have rows", () => {
  const stepFor = (keys, price) => bodyOf((t) => t.upsert(keys, { price })).steps[0].op.value;
  assert.equal(stepFor([], []).function, Table_Function.DELETE_ROWS);
  assert.equal(stepFor([], [1]).function, Table_Function.UPSERT);
  assert.equal(stepFor(new BigInt64Array(), new Float32Array()).function, Table_Function.UPSERT);
});

test("an unknown metric is refused", () => {
  for (const metric of ["euclid", "constructor"]) {
    assert.throws(() => bodyOf((t) => t.search("v", [1], { metric })), { message: /"cosine"/ });
  }
});

test("a step gives a value for each of its results", () => {
  const table = new Program().table("t");
  const columns = ["a", "b"];
  assert.equal(table.get([1], { columns }).length, 4);
  assert.equal(table.search("v", [1], { columns }).length, 4);
  assert.equal(table.scan({ columns }).length, 3);
  assert.equal(table.scan().length, 1);
});

test("a large value is staged, and so are small ones once they would fill the request", () => {
  const sizes = [2 ** 20 + 1, ...Array(17).fill(2 ** 20)];
  const body = bodyOf((t) => {
    for (const size of sizes) t.fillColumn("c", new Uint8Array(size));
  });
  const sources = ({ steps }) => steps.map(({ inputs }) => inputs[0].source);
  const { program, staged } = stage(body);
  const kinds = sources(program).map((source) => source.case);
  assert.deepEqual(kinds, ["stored", ...Array(16).fill("literal"), "stored"]);
  assert.equal(staged.get(sources(program)[0].value).data.length, 2 ** 20 + 1);
  assert.equal(sources(body)[0].case, "literal", "the program can be executed again");
});
