import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Stub } from "./connection.js";
import { hasReason, present, resultsLost } from "./error.js";
import { type HandleRpc, type Lease, MAX_REOPENS } from "./lease.js";
import { Program } from "./program.js";
import { Results, run } from "./results.js";
import type { CallOptions } from "./retry.js";
import type { StoredKey } from "./rows.js";
import { CHUNK_BYTES, stage } from "./staging.js";
import { Table } from "./table.js";
import { Tensor } from "./tensor.js";
import { checkText } from "./text.js";
import type * as v1 from "./v1.js";
import { entries, type Inputs, operand, stored } from "./value.js";

/** The fields that every request which may write has. */
type WriteHeader = { handle: string; requestId: string; forgetRequestIds: string[] };

/**
 * An open handle on a session, which it renews until it is closed. Calls may overlap. They wait out
 * a restart of the server, and each write takes effect once. Leave a tensor's elements alone until
 * the call that was given it has ended.
 */
export class Session implements AsyncDisposable {
  readonly #lease: Lease;
  /** The ids of commits that were sent only once, which the server need not keep. */
  readonly #spentIds: string[] = [];

  constructor(lease: Lease) {
    this.#lease = lease;
  }

  /** Stores a tensor of any size, replacing any of that name. */
  upload(name: string, tensor: Tensor, options?: CallOptions): Promise<v1.TensorInfo> {
    return this.#upload(name, tensor.toProto(), options);
  }

  /** Adds any number of rows to the end of a stored tensor. */
  async append(name: string, rows: Tensor, options?: CallOptions): Promise<v1.TensorInfo> {
    const program = new Program();
    program.store(name, program.apply("append", {}, stored(name), rows));
    const reply = await this.#stageAndExecute(program, options);
    if (!reply.stored[0]) throw resultsLost(reply.version);
    return reply.stored[0];
  }

  /** Returns a stored tensor of any size that one typed array can hold. */
  download(name: string, options?: CallOptions): Promise<Tensor> {
    return this.#lease.call("read", options, async (stub, handle, o) => {
      checkText(name);
      let info: v1.TensorInfo | undefined;
      let bytes = new Uint8Array();
      let filled = 0;
      for await (const { header, totalBytes, data } of stub.download({ handle, name }, o)) {
        if (header) [info, bytes] = [header, new Uint8Array(Number(totalBytes))];
        bytes.set(data, filled);
        filled += data.length;
      }
      const { dtype, shape } = present(filled === bytes.length ? info : undefined);
      return new Tensor(dtype, shape.map(Number), bytes);
    });
  }

  /** Returns the table of this name, which need not exist yet. This makes no call. */
  table<K extends StoredKey = StoredKey>(name: string): Table<K> {
    return new Table(this, name);
  }

  /** Returns a stored tensor's dtype, shape and version. */
  info(name: string, options?: CallOptions): Promise<v1.TensorInfo> {
    return this.#info({ name }, options);
  }

  /** Returns `info` once the tensor exists at a version above `newerThan`. */
  wait(name: string, newerThan = 0n, options?: CallOptions): Promise<v1.TensorInfo> {
    return this.#info({ name, wait: true, newerThan }, options);
  }

  /** Returns the `info` of every tensor whose name begins with `prefix`, in the order of names. */
  list(prefix = "", options?: CallOptions): Promise<v1.TensorInfo[]> {
    return this.#lease.call("read", options, async (stub, handle, o) => {
      checkText(prefix);
      const tensors: v1.TensorInfo[] = [];
      let pageToken = "";
      do {
        const page = await stub.listTensors({ handle, prefix, pageToken }, o);
        tensors.push(...page.tensors);
        pageToken = page.nextPageToken;
      } while (pageToken);
      return tensors;
    });
  }

  /** Removes stored tensors, which must all exist, in one commit. */
  async delete(names: string | readonly string[], options?: CallOptions): Promise<void> {
    await this.#execute({ program: { delete: [names].flat() } }, options);
  }

  /** Runs a program that is text: `eval("top_k(docs @ q, 5)", { q })`. */
  async eval(source: string, inputs?: Inputs, options?: CallOptions): Promise<Results> {
    return this.execute(Program.fromText(source, inputs), options);
  }

  /** Runs a program. */
  async execute(program: Program, options?: CallOptions): Promise<Results> {
    return new Results(await this.#stageAndExecute(program, options), program);
  }

  /** Keeps a program in the session, for any client to call by name. */
  async define(name: string, program: Program, options?: CallOptions): Promise<void> {
    const change = new Program();
    change.define(name, program);
    await this.execute(change, options);
  }

  /** The same from text: `defineText("search", "q: f32[384], k", "top_k(docs @ q, k)")`. */
  async defineText(name: string, signature: string, source: string, options?: CallOptions) {
    const definition = { signature, body: { source } };
    await this.#execute({ define: [{ name, definition }] }, options);
  }

  /** Runs a stored program, with an argument for each of its parameters. */
  async call(name: string, values: Inputs = {}, options?: CallOptions): Promise<Results> {
    const operands = entries(values).map(([key, value]) => [key, operand(value)] as const);
    const call = { name, arguments: Object.fromEntries(operands) };
    const reply = await this.#write(options, (stub, header, o) =>
      run(stub, { call: { ...call, ...header } }, o),
    );
    return new Results(reply);
  }

  /**
   * Makes any call that takes a handle, such as `listPrograms`. `rpc` must pass on the options that
   * it is given, and runs again only after a refusal that certainly had no effect.
   */
  invoke<T>(rpc: HandleRpc<T>, options?: CallOptions): Promise<T> {
    return this.#lease.call("unknown", options, rpc);
  }

  /** Gives the handle back, which frees its "$" names. */
  close(): Promise<void> {
    return this.#lease.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #info(request: { name: string; wait?: boolean; newerThan?: bigint }, options?: CallOptions) {
    return this.#lease.call("read", options, async (stub, handle, o) => {
      checkText(request.name);
      return present((await stub.getTensorInfo({ ...request, handle }, o)).tensor);
    });
  }

  #upload(name: string, { dtype, shape, data }: v1.Tensor, options?: CallOptions) {
    async function* messages(header: WriteHeader) {
      yield { header: { ...header, name, dtype, shape } };
      for (let start = 0; start < data.length; start += CHUNK_BYTES) {
        yield { data: data.subarray(start, start + CHUNK_BYTES) };
      }
    }
    return this.#write(options, async (stub, header, o) => {
      checkText(name);
      return present((await stub.upload(messages(header), o)).tensor);
    });
  }

  /** Runs a program, after uploading the values that are too large to travel in its request. */
  async #stageAndExecute(given: Program, options?: CallOptions): Promise<v1.ExecuteResponse> {
    const end = performance.now() + (options?.timeoutMs ?? Infinity);
    const rest = () => ({ ...options, timeoutMs: end - performance.now() });
    const { program, staged } = stage(present(given.definition.body));
    const release = [...staged.keys()];
    // All the tries share an id.
    const requestId = given.requestId || (staged.size ? randomUUID() : "");
    const request = { ...given.request, program, requestId, release };
    for (let tries = 1; ; tries++) {
      try {
        for (const [name, tensor] of staged) await this.#upload(name, tensor, rest());
        return await this.#execute(request, rest());
      } catch (error) {
        // A "$" name goes with its handle. A commit that misses it has not happened before.
        const missed = hasReason(error, "TENSOR_NOT_FOUND") && error.metadata.name;
        if (missed && staged.has(missed) && tries < MAX_REOPENS) continue;
        // The values may have arrived without the request that frees them.
        if (staged.size) this.#execute({ release }, { timeoutMs: 5000 }).catch(() => {});
        throw error;
      }
    }
  }

  #execute(init: MessageInitShape<typeof v1.ExecuteRequestSchema>, options?: CallOptions) {
    const send = (stub: Stub, header: WriteHeader, o: CallOptions) =>
      run(stub, { request: { ...init, ...header } }, o);
    return this.#write(options, send, init.requestId);
  }

  /** Makes a call that may write, with one request id for all of its attempts. */
  async #write<T extends { version: bigint }>(
    options: CallOptions | undefined,
    send: (stub: Stub, header: WriteHeader, options: CallOptions) => Promise<T>,
    givenId = "",
  ): Promise<T> {
    const requestId = givenId || randomUUID();
    const forgetRequestIds = this.#spentIds.splice(0);
    let attempts = 0;
    const reply = await this.#lease.call("write", options, (stub, handle, o) => {
      attempts++;
      return send(stub, { handle, requestId, forgetRequestIds }, o);
    });
    // An earlier attempt may still be on its way, and needs its id kept.
    if (reply.version && attempts === 1 && !givenId) this.#spentIds.push(requestId);
    return reply;
  }
}
