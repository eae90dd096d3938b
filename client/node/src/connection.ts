import type { ClientHttp2Session, SecureClientSessionOptions } from "node:http2";
import * as net from "node:net";
import * as tls from "node:tls";
import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { type Config, isLocal, secureContext } from "./config.js";
import { adding, closed, hasReason, invalid, typed } from "./error.js";
import { TensorService } from "./gen/tensord/v1/service_pb.js";
import { type CallOptions, type Effect, Retrier } from "./retry.js";

/** The generated client of the whole service. */
export type Stub = Client<typeof TensorService>;

/** Makes a call through `stub`, passing on `options`. */
export type Rpc<T> = (stub: Stub, options: CallOptions) => Promise<T>;

/** Node's windows of 64 KiB would slow a download to a round trip for each. */
const WINDOW_BYTES = 8 << 20;

/** One HTTP/2 connection, which is made again whenever it is lost. */
export class Connection {
  readonly #config: Config;
  readonly #retrier: Retrier;
  readonly #http2: Http2SessionManager;
  readonly #stub: Stub;
  #closed = false;

  constructor(config: Config) {
    const { address, token, interceptors } = config;
    const context = secureContext(config);
    const path = /^unix:(.*)/.exec(address)?.[1];
    const [, host = "localhost", port] = /^\[?([^/@]+?)\]?:(\d+)$/.exec(path ? "" : address) ?? [];
    const baseUrl = `${context ? "https" : "http"}://${path ? host : address}`;
    if (!URL.canParse(baseUrl) || !(path || port)) {
      throw invalid(`the address ${JSON.stringify(address)} is neither HOST:PORT nor unix:PATH`);
    }
    if (token && !context && !isLocal(address) && !config.allowPlaintextTokens) {
      throw invalid(
        `the token would go to ${address} in plain text; turn on TLS or, if the network is ` +
          "encrypted in another way, set TENSORD_ALLOW_PLAINTEXT_TOKENS=1",
      );
    }
    const { connectTimeoutMs = 20_000, nodeOptions, ...pings } = config.http2;
    const options: SecureClientSessionOptions & net.NetConnectOpts = {
      ...(path ? { path } : { host, port: Number(port) }),
      secureContext: context,
      servername: net.isIP(host) ? undefined : host,
      ALPNProtocols: ["h2"],
      // In MB. Above it Node drops replies, and a large request that waits to be sent counts.
      maxSessionMemory: 2 ** 31,
      createConnection: () => dial(options, connectTimeoutMs),
      ...nodeOptions,
      settings: {
        initialWindowSize: WINDOW_BYTES,
        maxFrameSize: 1 << 20,
        ...nodeOptions?.settings,
      },
    };
    // A server that has vanished must not hold a call open for ever.
    const keepalive = { pingIntervalMs: 30_000, pingTimeoutMs: 30_000, ...pings };
    this.#config = config;
    this.#retrier = new Retrier(config.retryWindowMs);
    this.#http2 = new SessionManager(baseUrl, keepalive, options);
    const transport = { baseUrl, interceptors, sessionManager: this.#http2, acceptCompression: [] };
    this.#stub = createClient(TensorService, createGrpcTransport(transport));
  }

  /** Makes a call, in as many attempts as it needs and its effect allows. */
  call<T>(effect: Effect, options: CallOptions | undefined, rpc: Rpc<T>): Promise<T> {
    const { address, token } = this.#config;
    const headers = { ...(token && { authorization: `Bearer ${token}` }), ...options?.headers };
    return this.#retrier.run(effect, { ...options, headers }, async (attemptOptions) => {
      if (this.#closed) throw closed("client");
      try {
        return await rpc(this.#stub, attemptOptions);
      } catch (thrown) {
        const error = typed(thrown);
        throw hasReason(error, "UNAVAILABLE")
          ? adding(error, `is tensord serving at ${address}?`)
          : error;
      }
    });
  }

  close(): void {
    this.#closed = true;
    this.#http2.abort();
  }
}

/** Connects, and gives up unless the server has said something in time. */
function dial(options: tls.ConnectionOptions & net.NetConnectOpts, timeoutMs: number): net.Socket {
  const socket = options.secureContext ? tls.connect(options) : net.connect(options);
  const silence = new ConnectError(`no answer within ${timeoutMs} ms`, Code.Unavailable);
  setTimeout(() => socket.bytesRead || socket.destroy(silence), timeoutMs).unref();
  return socket;
}

/** Does for Connect's connections and streams what it has no options for. */
class SessionManager extends Http2SessionManager {
  #latest: ClientHttp2Session | undefined;

  override async request(...args: Parameters<Http2SessionManager["request"]>) {
    const stream = await super.request(...args);
    if (stream.session && stream.session !== this.#latest) {
      this.#latest = stream.session as ClientHttp2Session;
      this.#latest.setLocalWindowSize(2 * WINDOW_BYTES);
      // Connect stops listening to a connection that it has destroyed with an error, which would
      // then end the process. Calls get their errors from their own streams.
      this.#latest.on("error", () => {});
    }
    // Connect would wait for ever on a stream that a proxy resets without an error.
    const unanswered = () => stream.destroy(new ConnectError("no reply came", Code.Unavailable));
    return stream.once("end", unanswered).once("response", () => stream.off("end", unanswered));
  }
}
