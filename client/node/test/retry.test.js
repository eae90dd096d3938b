import assert from "node:assert/strict";
import { test } from "node:test";
import { Deadline } from "../dist/retry.js";

const never = () => new Promise(() => {});

test("an abort ends the wait for shared work", async () => {
  const controller = new AbortController();
  const waiting = new Deadline({ signal: controller.signal }).race(never);
  controller.abort();
  await assert.rejects(waiting, { reason: "CANCELLED" });
});

test("no time is not taken for no limit", () => {
  assert.throws(() => new Deadline({ timeoutMs: 0 }).remaining(), { reason: "DEADLINE_EXCEEDED" });
});

test("a timeout beyond Node's timers does not end the call at once", () => {
  assert.equal(new Deadline({ timeoutMs: 2 ** 40 }).remaining().timeoutMs, undefined);
});
