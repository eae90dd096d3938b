// Serves the commands of ../runner.py with the Node client.

import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import type { Interceptor } from "@connectrpc/connect";
import {
  bfloat16,
  Client,
  Dtype,
  float16,
  Program,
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
      const inputs: Record<string, Value> = {};
      for (let i = 1; i < words.length; i += 2) inputs[words[i]] = operand(words[i + 1]);
      const results = await session.eval(a, inputs);
      [...results].slice(-1).forEach(save);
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
  if (word.startsWith("bool:")) return text === "true";
  if (word.startsWith("float:")) return Number(text);
  if (!word.startsWith("tensor:")) return BigInt(text);
  return native(Tensor.fromProto(fromBinary(TensorSchema, readFileSync(text))));
}

function save(tensor: Tensor): void {
  writeFileSync("result.pb", toBinary(TensorSchema, native(tensor).toProto()));
}

/** Rebuilds a tensor from a typed array of its elements. */
function native(tensor: Tensor): Tensor {
  return Tensor.of(tensor.dtype, tensor.elements(tensor.dtype), tensor.shape);
}

function numbers(tensor: Tensor): string {
  let all: (number | bigint)[] = [...tensor.elements(tensor.dtype)];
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
