import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { configure, isLocal } from "../dist/config.js";

test("only this machine is local", () => {
  const table = readFileSync("../../tests/languages/local.txt", "utf8");
  for (const line of table.match(/^[^#].*/gm)) {
    const [answer, address] = line.split(/ +/);
    assert.equal(isLocal(address), answer === "yes", line);
  }
});

test("an option overrides the environment", () => {
  Object.assign(process.env, { TENSORD_TOKEN: "secret", TENSORD_RETRY_SECONDS: "0.5" });
  const { token, retryWindowMs } = configure({ token: "" });
  assert.deepEqual({ token, retryWindowMs }, { token: "", retryWindowMs: 500 });
});
