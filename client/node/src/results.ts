import type { MessageInitShape } from "@bufbuild/protobuf";
import { createAsyncIterable } from "@connectrpc/connect/protocol";
import type { Stub } from "./connection.js";
import { invalid, present, resultsLost, TensordError, typed } from "./error.js";
import type { Program } from "./program.js";
import type { CallOptions } from "./retry.js";
import { Tensor } from "./tensor.js";
import { checkText } from "./text.js";
import type * as v1 from "./v1.js";

/** What a program gave. It iterates over the results in order: `const [best, rows] = results`. */
export class Results implements Iterable<Tensor> {
  readonly #ordered: Tensor[] = [];
  /** The results by name. In a program that is text, a result's name is its expression. */
  readonly tensors = new Map<string, Tensor>();
  /** The number of the commit, or 0 if the program wrote nothing. */
  readonly version: bigint;
  /** Whether the program's own `requestId` had committed before. The results are of that commit. */
  readonly alreadyApplied: boolean;
  /** The version of each stored program that ran, by name. */
  readonly called: ReadonlyMap<string, bigint>;
  /** The steps that had no right answer for some element. */
  readonly warnings: readonly v1.StepWarning[];

  constructor(reply: v1.ExecuteResponse, program?: Program) {
    if (reply.resultsLost) throw resultsLost(reply.version);
    for (const [i, result] of reply.results.entries()) {
      const tensor = Tensor.fromProto(present(result.tensor));
      this.#ordered.push(tensor);
      this.tensors.set(program?.definition.results[i]?.name ?? result.name, tensor);
    }
    this.version = reply.version;
    this.alreadyApplied = reply.alreadyApplied && Boolean(program?.requestId);
    this.called = new Map(reply.called.map(({ name, version }) => [name, version]));
    this.warnings = reply.warnings;
  }

  /** Returns a result by its name or its position, and throws if there is none. */
  get(key: string | number): Tensor {
    const tensor = typeof key === "number" ? this.#ordered[key] : this.tensors.get(key);
    if (!tensor) throw invalid(`there is no result ${JSON.stringify(key)}`, "UNDEFINED_NAME");
    return tensor;
  }

  [Symbol.iterator](): Iterator<Tensor> {
    return this.#ordered.values();
  }
}

type Request = MessageInitShape<typeof v1.ExecuteStreamRequestSchema>;

/** Runs a program or a call in one round trip, unless its results need a stream. */
export async function run(
  stub: Stub,
  one: Request,
  options: CallOptions,
): Promise<v1.ExecuteResponse> {
  checkText(one);
  // A request that releases its inputs cannot be sent a second time.
  if (one.request?.release?.length) return stream(stub, one, options);
  try {
    if (one.request) return await stub.execute(one.request, options);
    return present((await stub.callProgram(present(one.call), options)).response);
  } catch (thrown) {
    const error = typed(thrown);
    // This refusal comes before the commit.
    if (!(error instanceof TensordError) || error.metadata.limit !== "max_reply_bytes") throw error;
  }
  return stream(stub, one, options);
}

async function stream(stub: Stub, one: Request, options: CallOptions): Promise<v1.ExecuteResponse> {
  let reply: v1.ExecuteResponse | undefined;
  let failure: TensordError | undefined;
  const unfilled: Uint8Array[] = [];
  // Connect frees a stream only once it has been read to its end.
  for await (const { kind } of stub.executeStream(createAsyncIterable([one]), options)) {
    if (kind.case === "error") {
      const { message, code, reason, metadata } = kind.value;
      failure = new TensordError(message, code, reason, metadata);
    } else if (kind.case === "response") {
      reply = kind.value;
      for (const { tensor, streamedBytes } of reply.results.filter((r) => r.streamedBytes)) {
        const data = new Uint8Array(Number(streamedBytes));
        present(tensor).data = data;
        unfilled.push(data);
      }
    } else if (kind.case === "data") {
      const room = present(unfilled.shift());
      room.set(kind.value);
      if (room.length > kind.value.length) unfilled.unshift(room.subarray(kind.value.length));
    }
  }
  if (failure) throw failure;
  return present(unfilled.length ? undefined : reply);
}
