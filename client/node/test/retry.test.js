import assert from "node:assert/strict";
import { test } from "node:test";
import { Code, TensordError } from "tensord";
import { Retrier } from "../dist/retry.js";

const retrier = new Retrier(3_600_000);
const down = () => Promise.reject(new TensordError("down", Code.Unavailable));

test("an abort ends the retries", async () => {
  const signal = AbortSignal.timeout(5);
  await assert.rejects(retrier.run("read", { signal }, down), { reason: "CANCELLED" });
});

test("a write is not sent again once the server may have forgotten its id", async (t) => {
  const attempt = t.mock.fn(down);
  t.mock.method(performance, "now", () => 100_000 * attempt.mock.callCount());
  await assert.rejects(retrier.run("write", {}, attempt), { message: "down" });
  assert.equal(attempt.mock.callCount(), 3);
});

test("no time is not taken for no limit, nor a very long time for none", async () => {
  await assert.rejects(retrier.run("read", { timeoutMs: 0 }, down), {
    reason: "DEADLINE_EXCEEDED",
  });
  assert.equal(await retrier.run("read", { timeoutMs: 2 ** 40 }, (o) => o.timeoutMs), undefined);
});
