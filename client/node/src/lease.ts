import type { MessageInitShape } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import type { Connection, Stub } from "./connection.js";
import { adding, closed, hasReason, type TensordError, typed } from "./error.js";
import { type CallOptions, type Effect, isTooOld } from "./retry.js";
import * as v1 from "./v1.js";

/** The fields of OpenSessionRequest, such as `name`, `inMemory` and `readOnly`. */
export type SessionOptions = MessageInitShape<typeof v1.OpenSessionRequestSchema>;

/** Makes a call that takes a handle through `stub`, passing on `options`. */
export type HandleRpc<T> = (stub: Stub, handle: string, options: CallOptions) => Promise<T>;

/** A lone server that has come back under another name says WRONG_SERVER. */
const HANDLE_LOST = ["HANDLE_EXPIRED", "SERVER_RESTARTED", "WRONG_SERVER"];
export const MAX_REOPENS = 3;

/**
 * Keeps a usable handle on one session: it renews the handle, and replaces it when the session has
 * moved or its server has restarted.
 */
export class Lease {
  readonly #connection: Connection;
  readonly #request: SessionOptions;
  readonly #sessionId: string | undefined;
  readonly #renewal: NodeJS.Timeout;
  /** Empty once closed. */
  #handle: string;

  constructor(connection: Connection, request: SessionOptions, opened: v1.OpenSessionResponse) {
    this.#connection = connection;
    this.#request = { ...request, mode: v1.OpenSessionRequest_Mode.EXISTING };
    this.#sessionId = opened.session?.id;
    this.#handle = opened.handle;
    const ttl = opened.handleTtl ? durationMs(opened.handleTtl) : 0;
    const timeoutMs = Math.min(Math.max(Math.round(ttl / 3), 10), 3_600_000);
    const touch: HandleRpc<unknown> = (stub, handle, o) => stub.getSession({ handle }, o);
    // A lasting failure is left for the next call to report.
    const renew = () =>
      this.call("unknown", { timeoutMs }, touch).catch((error) => {
        if (hasReason(error, "CLIENT_CLOSED")) clearInterval(this.#renewal);
      });
    this.#renewal = setInterval(renew, timeoutMs).unref();
  }

  /** Makes a call with the handle. One that is refused for its handle had no effect. */
  call<T>(effect: Effect, options: CallOptions | undefined, rpc: HandleRpc<T>): Promise<T> {
    const began = performance.now();
    return this.#connection.call(effect, options, async (stub, o) => {
      for (let reopens = 0; ; reopens++) {
        const handle = this.#handle;
        if (!handle) throw closed("session");
        try {
          return await rpc(stub, handle, o);
        } catch (thrown) {
          const error = typed(thrown);
          const mayReopen = this.#request.name && reopens < MAX_REOPENS;
          if (!mayReopen || !hasReason(error, ...HANDLE_LOST)) throw error;
          if (handle === this.#handle) await this.#reopen(stub, error, o);
          if (isTooOld(effect, began)) throw error;
        }
      }
    });
  }

  async close(): Promise<void> {
    const handle = this.#handle;
    this.#handle = "";
    clearInterval(this.#renewal);
    if (handle) await this.#release(handle);
  }

  /** Each caller opens within its own deadline, and the first to finish supplies the handle. */
  async #reopen(stub: Stub, refusal: TensordError, options: CallOptions): Promise<void> {
    const stale = this.#handle;
    const { handle, session } = await stub.openSession(this.#request, options).catch((error) => {
      const ended = hasReason(typed(error), "SESSION_NOT_FOUND");
      throw ended ? adding(refusal, "the session no longer exists") : error;
    });
    const same = session?.id === this.#sessionId;
    if (same && this.#handle === stale) this.#handle = handle;
    else await this.#release(handle);
    if (!same) throw adding(refusal, "another session now has its name");
  }

  /** Failing this, the handle expires. */
  async #release(handle: string): Promise<void> {
    await this.#connection
      .call("unknown", { timeoutMs: 5000 }, (stub, o) => stub.closeSession({ handle }, o))
      .catch(() => {});
  }
}
