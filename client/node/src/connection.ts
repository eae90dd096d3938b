import * as net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import * as tls from "node:tls";
import { type Client, Code, createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { type Config, covers, isLocal, secureContext } from "./config.js";
import type { CallOptions, Deadline } from "./retry.js";
import { adding, hasReason, invalid, TensordError, typed } from "./error.js";
import { TensorService } from "./gen/tensord/v1/service_pb.js";

export const MAX_HOPS = 4;
/** A call that meets a session on its way to another server waits for it. */
const MOVE_PAUSE_MS = 200;
const MAX_MOVE_PAUSE_MS = 30_000;

/** The generated client of the whole service. */
export type Stub = Client<typeof TensorService>;

/** Makes a call through `stub`, passing on `options`. */
export type Rpc<T> = (stub: Stub, options: CallOptions) => Promise<T>;

/** Where calls go: an address, and the server that a proxy there should pick. */
export interface Route {
  readonly address: string;
  readonly server: string;
}

const ignore = () => {};

/**
 * The library destroys a connection with an error when its server goes away, and stops listening to
 * it at the next request. If that comes before Node reports the error, the whole process would end.
 * Calls get their errors from their own streams.
 */
class SessionManager extends Http2SessionManager {
  override async request(...args: Parameters<Http2SessionManager["request"]>) {
    const stream = await super.request(...args);
    stream.session?.off("error", ignore).on("error", ignore);
    return stream;
  }
}

/** The connections to a cluster's servers, and the way from one to the next. */
export class Router {
  readonly #config: Config;
  readonly #secureContext: tls.SecureContext | undefined;
  readonly #connections = new Map<string, { stub: Stub; http2: Http2SessionManager }>();
  #closed = false;

  constructor(config: Config) {
    this.#config = config;
    this.#secureContext = secureContext(config);
  }

  close(): void {
    this.#closed = true;
    for (const { http2 } of this.#connections.values()) http2.abort();
  }

  /** The route to a server through the configured address. */
  front(server = ""): Route {
    return { address: this.#config.address, server };
  }

  /**
   * Tries a route, and then those that WRONG_SERVER leads to: for each server that is named, first
   * the configured address and then the server's own.
   */
  async follow<T>(start: Route, attempt: (route: Route) => Promise<T>): Promise<T> {
    for (let route = start, hops = 0; ; hops++) {
      try {
        return await attempt(route);
      } catch (error) {
        if (!hasReason(error, "WRONG_SERVER") || hops === MAX_HOPS) throw error;
        const { server = "", address = "" } = error.metadata;
        if (server !== route.server) {
          route = this.front(server);
        } else if (!address) {
          throw error;
        } else if (this.#config.token && !covers(this.#config, address)) {
          throw adding(error, `to send the token to ${address}, add that address to TENSORD_PEERS`);
        } else {
          route = { address, server };
        }
      }
    }
  }

  /** Makes a call by one route. */
  async attempt<T>(route: Route, deadline: Deadline, rpc: Rpc<T>): Promise<T> {
    const headers: Record<string, string> = {};
    if (this.#config.token) headers.authorization = `Bearer ${this.#config.token}`;
    if (route.server) headers["tensord-server"] = route.server;
    for (let paused = 0; ; paused += MOVE_PAUSE_MS) {
      const options = { ...deadline.remaining(), headers };
      try {
        return await rpc(this.#stub(route.address), options);
      } catch (thrown) {
        const error = typed(thrown);
        if (!hasReason(error, "SESSION_MOVING", "UNAVAILABLE", "CANCELLED")) throw error;
        if (error.reason !== "SESSION_MOVING") {
          // Unless the caller ended the call, a server that is stopping has cancelled it.
          deadline.remaining();
          const message = `${error.message}; is tensord serving at ${route.address}?`;
          throw new TensordError(message, Code.Unavailable, "UNAVAILABLE", {}, { cause: thrown });
        }
        if (paused >= MAX_MOVE_PAUSE_MS) throw error;
      }
      await deadline.race(() => sleep(MOVE_PAUSE_MS));
    }
  }

  #stub(address: string): Stub {
    if (this.#closed) {
      throw new TensordError("the client is closed", Code.FailedPrecondition, "CLIENT_CLOSED");
    }
    const connection = this.#connections.get(address) ?? this.#connect(address);
    this.#connections.set(address, connection);
    return connection.stub;
  }

  #connect(address: string) {
    const secureContext = this.#secureContext;
    const path = /^unix:(.*)/.exec(address)?.[1];
    const baseUrl = `${secureContext ? "https" : "http"}://${path ? "localhost" : address}`;
    if (!URL.canParse(baseUrl) || !(path || /^[^/]+:\d+$/.test(address))) {
      throw invalid(`the address ${JSON.stringify(address)} is neither HOST:PORT nor unix:PATH`);
    }
    const { token, allowPlaintextTokens } = this.#config;
    if (token && !secureContext && !isLocal(address) && !allowPlaintextTokens) {
      throw invalid(
        `the token would go to ${address} in plain text; turn on TLS or, if the network is ` +
          "encrypted in another way, set TENSORD_ALLOW_PLAINTEXT_TOKENS=1",
      );
    }
    const http2 = new SessionManager(
      baseUrl,
      // A server that has vanished must not hold a wait open for ever.
      { pingIntervalMs: 60_000, pingTimeoutMs: 60_000 },
      {
        secureContext,
        // The default window of 64 KiB would slow a download to a round trip for each.
        settings: { initialWindowSize: 4 << 20, maxFrameSize: 1 << 20 },
        createConnection: path ? () => connectUnix(path, secureContext) : undefined,
      },
    );
    const transport = createGrpcTransport({
      baseUrl,
      sessionManager: http2,
      acceptCompression: [],
    });
    return { stub: createClient(TensorService, transport), http2 };
  }
}

function connectUnix(path: string, secureContext?: tls.SecureContext): net.Socket {
  if (!secureContext) return net.connect({ path });
  return tls.connect({ path, secureContext, servername: "localhost", ALPNProtocols: ["h2"] });
}
