import { type Config, configure } from "./config.js";
import { type CallOptions, Deadline } from "./retry.js";
import { Lease, type SessionOptions } from "./lease.js";
import { Router, type Rpc } from "./connection.js";
import { Session } from "./session.js";

/** The connections to a server and to the others of its cluster. It connects on first use. */
export class Client implements Disposable {
  readonly #router: Router;

  /** What `config` leaves out comes from the environment. */
  constructor(config: Partial<Config> = {}) {
    this.#router = new Router(configure(config));
  }

  /**
   * Opens a session, by its name or with every option, and creates it if need be. Without a name
   * the session is private, and ends when it is closed. A new named one is durable if the server
   * has a data directory.
   */
  async open(session: string | SessionOptions = "", options: CallOptions = {}): Promise<Session> {
    const request = typeof session === "string" ? { name: session } : session;
    return new Session(await Lease.open(this.#router, request, new Deadline(options)));
  }

  /**
   * Makes any call that takes no handle, such as `deleteSession`. `rpc` must pass on the options
   * that it is given, and runs again if the server names another.
   */
  invoke<T>(rpc: Rpc<T>, options: CallOptions = {}): Promise<T> {
    const router = this.#router;
    const deadline = new Deadline(options);
    return router.follow(router.front(), (route) => router.attempt(route, deadline, rpc));
  }

  /** Ends the connections. Close the sessions first, or their handles stay until they expire. */
  close(): void {
    this.#router.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
