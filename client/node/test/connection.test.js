import assert from "node:assert/strict";
import { once } from "node:events";
import * as http2 from "node:http2";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Client } from "../dist/index.js";

test("a call that races with a server's goodbye does not end the process", async () => {
  let connection;
  const server = http2.createServer().listen(0, "127.0.0.1");
  server.on("session", (session) => session.on("error", () => {}));
  server.on("stream", (stream) => {
    connection = stream.session;
    stream.on("error", () => {}).resume();
    const headers = { "content-type": "application/grpc", "grpc-status": "5" };
    stream.respond(headers, { endStream: true });
  });
  await once(server, "listening");
  const client = new Client({ address: `127.0.0.1:${server.address().port}` });
  for (let round = 0; round < 100; round++) {
    const call = client.invoke((stub, options) => stub.getServerInfo({}, options));
    await assert.rejects(call, { name: "TensordError" });
    await setImmediate();
    connection.close();
    for (let turn = 0; turn < round % 5; turn++) await setImmediate();
  }
  client.close();
  server.close();
});
