import { Code } from "@connectrpc/connect";
import { type CallOptions, Deadline } from "./retry.js";
import { invalid, TensordError } from "./error.js";
import type { ExecuteResponse, StepWarning } from "./gen/tensord/v1/service_pb.js";
import type { TensorInfo } from "./gen/tensord/v1/tensor_pb.js";
import type { HandleRpc, Lease } from "./lease.js";
import { definitionOf, operand, type Program, type Value } from "./program.js";
import { Tensor } from "./tensor.js";

const CHUNK_BYTES = 1 << 20;

/** What a program gave. */
export class Results {
  /** The fetched values by name. */
  readonly tensors = new Map<string, Tensor>();
  /** The number of the commit, or 0 if the program wrote nothing. */
  readonly version: bigint;
  /** Whether a program with this request id had committed before, so that this one did nothing. */
  readonly alreadyApplied: boolean;
  /** The version of each stored program that ran, by name. */
  readonly called: ReadonlyMap<string, bigint>;
  /** The steps that had no right answer for some element. */
  readonly warnings: readonly StepWarning[];

  constructor(reply: ExecuteResponse, names: readonly string[] = []) {
    for (const [i, { name, tensor }] of reply.results.entries()) {
      this.tensors.set(names[i] ?? name, Tensor.fromProto(present(tensor)));
    }
    this.version = reply.version;
    this.alreadyApplied = reply.alreadyApplied;
    this.called = new Map(reply.called.map(({ name, version }) => [name, version]));
    this.warnings = reply.warnings;
  }

  /** Returns a fetched value, and throws if there is none of that name. */
  get(name: string): Tensor {
    const tensor = this.tensors.get(name);
    if (!tensor) throw invalid(`no result is named ${JSON.stringify(name)}`, "UNDEFINED_NAME");
    return tensor;
  }
}

/** An open handle on a session, which it renews until it is closed. Calls may overlap. */
export class Session implements AsyncDisposable {
  readonly #lease: Lease;

  constructor(lease: Lease) {
    this.#lease = lease;
  }

  /** Stores a tensor of any size, replacing any of that name. Leave its elements alone meanwhile. */
  async upload(name: string, tensor: Tensor, options?: CallOptions): Promise<TensorInfo> {
    const { dtype, shape, data } = tensor.toProto();
    async function* messages(handle: string) {
      yield { header: { handle, name, dtype, shape } };
      for (let start = 0; start < data.length; start += CHUNK_BYTES) {
        yield { data: data.subarray(start, start + CHUNK_BYTES) };
      }
    }
    const reply = await this.invoke((stub, handle, o) => stub.upload(messages(handle), o), options);
    return present(reply.tensor);
  }

  /** Returns a stored tensor of any size that one typed array can hold. */
  download(name: string, options?: CallOptions): Promise<Tensor> {
    return this.invoke(async (stub, handle, o) => {
      let tensor: Tensor | undefined;
      let filled = 0;
      for await (const { header, data } of stub.download({ handle, name }, o)) {
        if (header) tensor = new Tensor(header.dtype, header.shape.map(Number));
        present(tensor).bytes.set(data, filled);
        filled += data.length;
      }
      return present(filled === tensor?.bytes.length ? tensor : undefined);
    }, options);
  }

  /** Returns a stored tensor's dtype, shape and version. */
  info(name: string, options?: CallOptions): Promise<TensorInfo> {
    return this.#info({ name }, options);
  }

  /** Returns `info` once the tensor exists at a version above `newerThan`. */
  wait(name: string, newerThan = 0n, options?: CallOptions): Promise<TensorInfo> {
    return this.#info({ name, wait: true, newerThan }, options);
  }

  /**
   * Runs a program. What it fetches must fit in 4 MiB: store a larger result under a "$" name, and
   * download that.
   */
  async execute(program: Program, options?: CallOptions): Promise<Results> {
    const { definition, preconditions, requestId } = program;
    const changes = { define: program.definitions, deletePrograms: program.deletedPrograms };
    const request = { program: definition.body, preconditions, requestId, ...changes };
    const reply = await this.invoke(
      (stub, handle, o) => stub.execute({ ...request, handle }, o),
      options,
    );
    const names = definition.results.map(({ name }) => name);
    return new Results(reply, names);
  }

  /** Keeps a program in the session, for any client to call by name. */
  async define(name: string, program: Program, options?: CallOptions): Promise<void> {
    const definition = definitionOf(program);
    await this.invoke(
      (stub, handle, o) => stub.defineProgram({ handle, name, definition }, o),
      options,
    );
  }

  /** Runs a stored program, with an argument for each of its parameters. */
  async call(
    name: string,
    values: Readonly<Record<string, Value>> = {},
    options?: CallOptions,
  ): Promise<Results> {
    const operands = Object.entries(values).map(([key, value]) => [key, operand(value)] as const);
    const request = { name, arguments: Object.fromEntries(operands) };
    const reply = await this.invoke(
      (stub, handle, o) => stub.callProgram({ ...request, handle }, o),
      options,
    );
    return new Results(present(reply.response));
  }

  /**
   * Makes any call that takes a handle, such as `listTensors`. `rpc` must pass on the options that
   * it is given, and runs again if the handle had to be replaced.
   */
  invoke<T>(rpc: HandleRpc<T>, options: CallOptions = {}): Promise<T> {
    return this.#lease.invoke(rpc, new Deadline(options));
  }

  /** Gives the handle back, which frees its "$" names. */
  close(): Promise<void> {
    return this.#lease.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #info(
    request: { name: string; wait?: boolean; newerThan?: bigint },
    options?: CallOptions,
  ): Promise<TensorInfo> {
    const reply = await this.invoke(
      (stub, handle, o) => stub.getTensorInfo({ ...request, handle }, o),
      options,
    );
    return present(reply.tensor);
  }
}

function present<T>(part: T | undefined): T {
  if (part !== undefined) return part;
  throw new TensordError("the server's reply is incomplete", Code.Internal, "INTERNAL");
}
