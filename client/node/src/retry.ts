import { setTimeout as sleep } from "node:timers/promises";
import { Code } from "@connectrpc/connect";
import { adding, isTlsRefusal, TensordError } from "./error.js";

/** What a caller may say about one call, however many attempts it takes. */
export interface CallOptions {
  /** Ends the call early, and with it the server's work. */
  signal?: AbortSignal;
  /** By default there is no limit. */
  timeoutMs?: number;
  /** More headers, such as `tensord-server`. */
  headers?: Record<string, string>;
}

/** What a call does, which decides when it may be repeated. A "write" carries a request id. */
export type Effect = "read" | "write" | "unknown";

const HAD_NO_EFFECT = ["DRAINING", "OVERLOADED", "SESSION_MOVING"];
/** An attempt that lasts longer was connected, so that its failure begins a new outage. */
const STEADY_MS = 30_000;
/** The longest that Node's timers can wait, about 25 days. They end a longer wait at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** Repeats one client's calls while their failures may pass. */
export class Retrier {
  readonly #windowMs: number | undefined;
  #answered = false;

  constructor(windowMs: number | undefined) {
    this.#windowMs = windowMs;
  }

  async run<T>(effect: Effect, call: CallOptions, attempt: (o: CallOptions) => Promise<T>) {
    const { signal, headers, timeoutMs = Infinity } = call;
    const began = performance.now();
    const left = () => Math.ceil(began + timeoutMs - performance.now());
    const options = {
      signal,
      headers,
      // An attempt may make several RPCs. Connect would take 0 for no limit.
      get timeoutMs() {
        return left() > MAX_TIMEOUT_MS ? undefined : Math.max(left(), 1);
      },
    };
    let outage: { began: number; latest: TensordError } | undefined;
    for (let backoff = 20; ; backoff = Math.min(2 * backoff, 1000)) {
      if (signal?.aborted) throw new TensordError("the call was aborted", Code.Canceled);
      if (!(left() > 0)) {
        throw outage?.latest ?? new TensordError("the time ran out", Code.DeadlineExceeded);
      }
      const tried = performance.now();
      try {
        const reply = await attempt(options);
        this.#answered = true;
        return reply;
      } catch (error) {
        if (signal?.aborted) continue;
        if (!(error instanceof TensordError)) throw error;
        if (outage && error.code === Code.DeadlineExceeded) {
          throw adding(error, `before that, ${outage.latest.message}`);
        }
        if (!mayPass(error, effect)) throw error;
        this.#answered ||= error.reason !== "UNAVAILABLE";
        const now = performance.now();
        outage = { began: outage && now - tried < STEADY_MS ? outage.began : now, latest: error };
        const end = outage.began + (this.#windowMs ?? (this.#answered ? 120_000 : 30_000));
        const pause = backoff * (1 - Math.random() / 2);
        // The next attempt gets at least as long as the pause.
        if (now + pause > end || 2 * pause > left()) throw error;
        await sleep(pause, undefined, { signal }).catch(() => {});
        if (isTooOld(effect, began)) throw error;
      }
    }
  }
}

/** Whether a write that is sent now could arrive after the 5 minutes for which its id is kept. */
export function isTooOld(effect: Effect, began: number): boolean {
  return effect === "write" && performance.now() - began > 240_000;
}

function mayPass(error: TensordError, effect: Effect): boolean {
  if (HAD_NO_EFFECT.includes(error.reason)) return true;
  return effect !== "unknown" && error.code === Code.Unavailable && !isTlsRefusal(error);
}
