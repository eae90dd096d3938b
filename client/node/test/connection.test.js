import assert from "node:assert/strict";
import { once } from "node:events";
import * as http2 from "node:http2";
import * as net from "node:net";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Client } from "tensord";

const NOT_FOUND = { "content-type": "application/grpc", "grpc-status": "5" };

/** Returns a function that makes one call to `server`. */
async function callerOf(t, server, config) {
  server.on("session", (session) => session.on("error", () => {}));
  server.on("stream", (stream) => stream.on("error", () => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = new Client({ address: `127.0.0.1:${server.address().port}`, ...config });
  t.after(() => server.close() && client.close());
  return () => client.invoke((stub, options) => stub.getServerInfo({}, options));
}

test("a call that races with a server's goodbye does not end the process", async (t) => {
  let connection;
  const server = http2.createServer().on("stream", (stream) => {
    connection = stream.session;
    stream.resume().respond(NOT_FOUND, { endStream: true });
  });
  const call = await callerOf(t, server);
  for (let round = 0; round < 100; round++) {
    await assert.rejects(call(), { name: "TensordError" });
    await setImmediate();
    connection.close();
    for (let turn = 0; turn < round % 5; turn++) await setImmediate();
  }
});

test("a download may run megabytes ahead", async (t) => {
  let window;
  const server = http2.createServer().on("stream", (stream) => {
    const { state, remoteSettings } = stream.session;
    window = Math.min(state.remoteWindowSize, remoteSettings.initialWindowSize);
    stream.resume().respond(NOT_FOUND, { endStream: true });
  });
  const call = await callerOf(t, server);
  // The connection's window opens behind the first request.
  for (const _ of [1, 2]) await assert.rejects(call(), { reason: "NOT_FOUND" });
  assert.equal(window, 8 << 20);
});

test("a stream that is reset without an error or a reply fails", async (t) => {
  const server = http2.createServer().on("stream", (stream) => stream.close());
  await assert.rejects((await callerOf(t, server))(), { reason: "UNAVAILABLE" });
});

for (const tls of [false, true]) {
  test(`a server that accepts and says nothing is given up (TLS: ${tls})`, async (t) => {
    const server = net.createServer((socket) => socket.on("error", () => {}).resume());
    const call = await callerOf(t, server, { tls, http2: { connectTimeoutMs: 50 } });
    await assert.rejects(call(), { reason: "UNAVAILABLE", message: /no answer within 50 ms/ });
  });
}
