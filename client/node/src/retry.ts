import { Code } from "@connectrpc/connect";
import { TensordError } from "./error.js";

/** What ends a call early, and with it the server's work. */
export interface CallOptions {
  signal?: AbortSignal;
  /** By default there is no limit. */
  timeoutMs?: number;
}

/** The longest that Node's timers can wait, about 25 days. They end a longer wait at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** The end of one call, however many attempts it takes. */
export class Deadline {
  readonly #signal: AbortSignal | undefined;
  readonly #time: number;

  constructor({ signal, timeoutMs = Infinity }: CallOptions) {
    this.#signal = signal;
    this.#time = performance.now() + timeoutMs;
  }

  /** Returns the options of the next attempt, and throws if the call has ended. */
  remaining(): CallOptions {
    const left = Math.ceil(this.#time - performance.now());
    if (this.#signal?.aborted || !(left > 0)) throw this.#error();
    return { signal: this.#signal, timeoutMs: left <= MAX_TIMEOUT_MS ? left : undefined };
  }

  /** Waits for work until the call ends. The work goes on, for any other call that needs it. */
  async race<T>(start: () => Promise<T>): Promise<T> {
    const { signal, timeoutMs } = this.remaining();
    let end = () => {};
    const ended = new Promise<never>((_, reject) => {
      end = () => reject(this.#error());
    });
    const timer = timeoutMs === undefined ? undefined : setTimeout(end, timeoutMs);
    signal?.addEventListener("abort", end);
    try {
      return await Promise.race([start(), ended]);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
    }
  }

  #error(): TensordError {
    return this.#signal?.aborted
      ? new TensordError("the call was aborted", Code.Canceled, "CANCELLED")
      : new TensordError("the time ran out", Code.DeadlineExceeded, "DEADLINE_EXCEEDED");
  }
}
