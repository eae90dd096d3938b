import { type Config, configure } from "./config.js";
import { Connection, type Rpc } from "./connection.js";
import { Lease, type SessionOptions } from "./lease.js";
import type { CallOptions } from "./retry.js";
import { Session } from "./session.js";
import { checkText } from "./text.js";
import type { OpenSessionResponse } from "./v1.js";

/** The connection to a server, or to any server of a cluster. It connects on first use. */
export class Client implements Disposable {
  readonly #connection: Connection;

  /** What `config` leaves out comes from the environment. */
  constructor(config: Partial<Config> = {}) {
    this.#connection = new Connection(configure(config));
  }

  /**
   * Opens a session, by its name or with every option, and creates it if need be. Without a name
   * the session is private, and ends when it is closed. A new named one is durable if the server
   * has a data directory.
   */
  async open(session: string | SessionOptions = "", options?: CallOptions): Promise<Session> {
    const request = typeof session === "string" ? { name: session } : session;
    checkText(request);
    const open: Rpc<OpenSessionResponse> = (stub, o) => stub.openSession(request, o);
    const opened = await this.#connection.call("read", options, open);
    return new Session(new Lease(this.#connection, request, opened));
  }

  /**
   * Makes any call that takes no handle, such as `deleteSession`. `rpc` must pass on the options
   * that it is given, and runs again only after a refusal that certainly had no effect.
   */
  invoke<T>(rpc: Rpc<T>, options?: CallOptions): Promise<T> {
    return this.#connection.call("unknown", options, rpc);
  }

  /** Ends the connection. Close the sessions first, or their handles stay until they expire. */
  close(): void {
    this.#connection.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
