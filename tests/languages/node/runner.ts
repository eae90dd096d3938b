// Serves the commands of ../runner.py with the Node client.

import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import type { Interceptor } from "@connectrpc/connect";
import {
  bfloat16,
  Client,
  Dtype,
  type Filter,
  float16,
  type Hits,
  type Keys,
  type Lookup,
  Program,
  type Rows,
  type Search,
  type Session,
  stored,
  Tensor,
  TensordError,
  type Value,
} from "tensord";
import { Elementwise_Function, TensorSchema } from "tensord/v1";

let session: Session;

function connect(): Client {
  const mark: Interceptor = (next) => (request) => {
    request.header.set("x-runner", "yes");
    return next(request);
  };
  return new Client({ interceptors: [mark] });
}

async function run([command, ...words]: string[]): Promise<unknown> {
  const [a = "", b = "", c = "", d = ""] = words;
  const program = new Program();
  const elementwise = (name: string, ...inputs: Value[]) => {
    const key = name.toUpperCase() as keyof typeof Elementwise_Function;
    return program.apply("elementwise", { function: Elementwise_Function[key] }, ...inputs);
  };
  switch (command) {
    case "open":
      session = await connect().open({ name: a, inMemory: b !== "" });
      return;
    case "drop": {
      using client = connect();
      await client.invoke((stub, options) => stub.deleteSession({ name: a }, options));
      return;
    }
    case "close":
      return session.close();
    case "upload":
      return (await session.upload(a, operand(b) as Tensor)).version;
    case "append":
      return (await session.append(a, operand(b) as Tensor)).version;
    case "delete":
      return session.delete(a);
    case "list":
      return (await session.list(a)).map(({ name }) => name).join(" ");
    case "eval": {
      const results = await session.eval(a, named(words.slice(1)));
      for (const last of [...results].slice(-1)) save(last);
      return [...results.tensors.keys()].join("|");
    }
    case "download":
      return save(await session.download(a));
    case "numbers":
      return numbers(await session.download(a));
    case "version":
      return (await session.info(a)).version;
    case "wait":
      return (await session.wait(a, BigInt(b), { timeoutMs: 1000 * Number(c) })).version;
    case "fetch":
    case "compute":
      program.fetch("y", b ? elementwise(a, operand(b), operand(c)) : operand(a));
      return save((await session.execute(program)).get("y"));
    case "rename":
      program.store(b, stored(a));
      program.delete(a);
      program.require(b, 0n);
      await session.execute(program);
      return;
    case "increment": {
      const beside = d && run(["fetch", d]);
      program.requestId = c;
      program.store(a, elementwise("add", stored(a), 1n));
      const increments = Array.from({ length: Number(b) }, () => session.execute(program));
      await Promise.all([beside, ...increments]);
      return;
    }
    case "define":
      return c ? session.defineText(a, b, c) : session.define(a, scale());
    case "deploy":
      program.define(a, scale());
      program.deleteProgram(b);
      program.store("factor", operand(c));
      await session.execute(program);
      return;
    case "called":
      return (await session.call(a, { x: operand(b) })).called.get(a);
    case "call":
      return save((await session.call(a, { x: operand(b) })).get("y"));
    case "table":
      return runTable(a, b, words.slice(2));
    default:
      throw new Error(command);
  }
}

async function runTable(name: string, command: string, words: string[]): Promise<unknown> {
  const [a = "", b = "", c = "", d = "", e = ""] = words;
  const table = session.table(name);
  const columns = (list: string) => (list ? list.split(",") : undefined);
  const filter = (start: number): Filter => ({
    where: words[start],
    parameters: named(words.slice(start + 1)),
  });
  switch (command) {
    case "upsert":
      return table.upsert(keys(a), named(words.slice(1)));
    case "delete":
      return table.delete(keys(a));
    case "delete_where":
      return table.deleteWhere(a, named(words.slice(1)));
    case "count":
      return table.count(filter(0));
    case "get":
      return saveRows(await table.get(keys(a), { columns: columns(b) }));
    case "scan": {
      const after = a ? (operand(a) as string | bigint) : undefined;
      const scan = { after, limit: Number(b), columns: columns(c), ...filter(3) };
      return saveRows(await table.scan(scan));
    }
    case "pages": {
      const scan = { limit: Number(a), columns: columns(b), ...filter(2) };
      let page = 0;
      for await (const rows of table.pages(scan)) saveRows(rows, page++);
      return;
    }
    case "search": {
      const metric = d as Search["metric"];
      const search = { k: Number(c), metric, columns: columns(e), ...filter(5) };
      return saveRows(await table.search(a, operand(b), search));
    }
    case "set_column":
      return table.setColumn(a, operand(b));
    case "fill_column":
      return table.fillColumn(a, operand(b));
    case "drop_column":
      return table.dropColumn(a);
    case "drop":
      return table.drop();
    case "replace": {
      const program = new Program();
      program.table(name).upsert(keys(a), { [b]: operand(c) });
      program.table(name).delete(keys(d));
      program.store(e, operand(c));
      program.require(e, 0n);
      await session.execute(program);
      return;
    }
    default:
      throw new Error(command);
  }
}

function scale(): Program {
  const program = new Program();
  const op = { function: Elementwise_Function.MULTIPLY };
  program.fetch("y", program.apply("elementwise", op, program.parameter("x"), stored("factor")));
  return program;
}

function operand(word: string): Value {
  const text = word.slice(word.indexOf(":") + 1);
  if (word.startsWith("stored:")) return stored(text);
  if (word.startsWith("string:")) return text;
  if (word === "malformed:") return "a\uD800";
  if (word.startsWith("bool:")) return text === "true";
  if (word.startsWith("float:")) return Number(text);
  if (!word.startsWith("tensor:")) return BigInt(text);
  return native(Tensor.fromProto(fromBinary(TensorSchema, readFileSync(text))));
}

/** Reads pairs of a name and a value. */
function named(words: string[]): Record<string, Value> {
  const pairs = words.flatMap((name, i) => (i % 2 ? [] : [[name, operand(words[i + 1])]]));
  return Object.fromEntries(pairs);
}

/** Reads keys into a plain array: of strings, of bigints for i64, or else of numbers. */
function keys(word: string): Keys {
  const tensor = operand(word) as Tensor;
  const isKeys = [Dtype.STRING, Dtype.I64, Dtype.I32].includes(tensor.dtype);
  const isList = isKeys && tensor.shape.length === 1 && tensor.shape[0] > 0;
  return isList ? [...tensor.elements(tensor.dtype)] : tensor;
}

function save(tensor: Tensor, file = "result.pb"): void {
  writeFileSync(file, toBinary(TensorSchema, native(tensor).toProto()));
}

function saveRows(rows: Rows | Lookup | Hits, page = 0): void {
  const parts = new Map(rows.columns);
  if ("scores" in rows) parts.set("score", rows.scores);
  if ("found" in rows) {
    parts.set("found", Tensor.of(Dtype.BOOL, Uint8Array.from(rows.found, Number)));
  }
  for (const [name, tensor] of parts) save(tensor, `rows.${page}.${name}.pb`);
}

/** Rebuilds a tensor from an array of its elements. */
function native(tensor: Tensor): Tensor {
  return Tensor.of(tensor.dtype, tensor.elements(tensor.dtype), tensor.shape);
}

function numbers(tensor: Tensor): string {
  let all: unknown[] = [...tensor.elements(tensor.dtype)];
  if (tensor.dtype === Dtype.F16) all = all.map(Number).map(float16.fromBits);
  if (tensor.dtype === Dtype.BF16) all = all.map(Number).map(bfloat16.fromBits);
  return all.map((x) => (Object.is(x, -0) ? "-0" : x)).join(" ");
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    console.log(`ok\t${(await run(line.split("\t"))) ?? ""}`);
  } catch (error) {
    if (!(error instanceof TensordError)) throw error;
    const { line, column } = error.metadata;
    const message = JSON.stringify(error.message) + (line ? ` at ${line}:${column}` : "");
    console.log(`error\t${error.code}\t${error.reason}\t${message}`);
  }
}
