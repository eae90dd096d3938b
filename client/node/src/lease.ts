import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { durationMs } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import { type CallOptions, Deadline } from "./retry.js";
import { adding, hasReason, TensordError } from "./error.js";
import {
  type OpenSessionRequest,
  OpenSessionRequest_Mode,
  OpenSessionRequestSchema,
  type OpenSessionResponse,
} from "./gen/tensord/v1/service_pb.js";
import { MAX_HOPS, type Route, type Router, type Rpc, type Stub } from "./connection.js";

/** The fields of OpenSessionRequest, such as `name`, `inMemory` and `readOnly`. */
export type SessionOptions = MessageInitShape<typeof OpenSessionRequestSchema>;

/** Makes a call that takes a handle through `stub`, passing on `options`. */
export type HandleRpc<T> = (stub: Stub, handle: string, options: CallOptions) => Promise<T>;

/** A handle and the way to its server. */
interface Link extends Route {
  readonly handle: string;
  readonly sessionId: string;
  unreachable?: boolean;
}

const HANDLE_LOST = ["HANDLE_EXPIRED", "SERVER_RESTARTED"];
const REFUSALS = [...HANDLE_LOST, "WRONG_SERVER"];

const touch: HandleRpc<unknown> = (stub, handle, options) => stub.getSession({ handle }, options);

/**
 * Keeps a usable handle on one session: it renews the handle, and replaces it when the session has
 * moved or its server has restarted.
 */
export class Lease {
  readonly #router: Router;
  readonly #request: OpenSessionRequest;
  /** Whether the session may turn up on another server. */
  readonly #movable: boolean;
  readonly #renewal: NodeJS.Timeout;
  #link: Link | undefined;
  #replacing: Promise<Link> | undefined;

  static async open(router: Router, init: SessionOptions, deadline: Deadline): Promise<Lease> {
    const request = create(OpenSessionRequestSchema, init);
    return router.follow(router.front(), async (route) => {
      const opened = await router.attempt(route, deadline, opening(request));
      return new Lease(router, request, route, opened);
    });
  }

  private constructor(
    router: Router,
    request: OpenSessionRequest,
    route: Route,
    opened: OpenSessionResponse,
  ) {
    this.#router = router;
    this.#request = { ...request, mode: OpenSessionRequest_Mode.EXISTING };
    this.#movable = Boolean(request.name && opened.session?.address);
    this.#link = linkTo(route, opened);
    const ttl = opened.handleTtl ? durationMs(opened.handleTtl) : 0;
    const timeoutMs = Math.min(Math.max(Math.round(ttl / 3), 10), 3_600_000);
    // A lasting failure is left for the next call to report.
    const renew = () =>
      this.invoke(touch, new Deadline({ timeoutMs })).catch((error) => {
        if (hasReason(error, "CLIENT_CLOSED")) clearInterval(this.#renewal);
      });
    this.#renewal = setInterval(renew, timeoutMs).unref();
  }

  /** Makes a call with the handle. One that is refused for its handle had no effect. */
  async invoke<T>(rpc: HandleRpc<T>, deadline: Deadline): Promise<T> {
    let link = this.#current();
    if (link.unreachable) link = await deadline.race(() => this.#replace(link));
    for (let hops = 0; ; hops++) {
      try {
        return await this.#send(link, rpc, deadline);
      } catch (error) {
        if (hasReason(error, "UNAVAILABLE")) link.unreachable = this.#movable;
        if (!hasReason(error, ...REFUSALS) || hops === MAX_HOPS) throw error;
        link = await deadline.race(() => this.#replace(link, error));
      }
    }
  }

  async close(): Promise<void> {
    const link = this.#link;
    this.#link = undefined;
    clearInterval(this.#renewal);
    try {
      if (link) await this.#release(link);
    } catch (error) {
      if (!hasReason(error, ...REFUSALS)) throw error;
    }
  }

  #current(): Link {
    if (this.#link) return this.#link;
    throw new TensordError("the session is closed", Code.FailedPrecondition, "SESSION_CLOSED");
  }

  /** Returns a link in place of a refused or unreachable one. Concurrent callers share it. */
  async #replace(stale: Link, refusal?: TensordError): Promise<Link> {
    if (this.#link !== stale) return this.#current();
    this.#replacing ??= this.#reopen(stale, refusal).finally(() => {
      this.#replacing = undefined;
    });
    return this.#replacing;
  }

  async #reopen(stale: Link, refusal?: TensordError): Promise<Link> {
    const router = this.#router;
    const lost = refusal && HANDLE_LOST.includes(refusal.reason);
    const cause =
      refusal ??
      new TensordError("the server was out of reach", Code.FailedPrecondition, "HANDLE_EXPIRED");
    const fresh = await router
      .follow(lost ? stale : router.front(refusal?.metadata.server), (r) => this.#relink(stale, r))
      .catch((error) => {
        if (!hasReason(error, "SESSION_NOT_FOUND")) throw error;
        throw adding(cause, "the session no longer exists");
      });
    if (this.#link && fresh.sessionId === stale.sessionId) {
      this.#link = fresh;
      return fresh;
    }
    await this.#release(fresh).catch(() => {}); // Failing that, it expires.
    this.#current();
    throw adding(cause, "another session now has its name");
  }

  async #relink(stale: Link, route: Route): Promise<Link> {
    // No one caller's deadline applies, since others may be waiting too.
    const deadline = new Deadline({ timeoutMs: 60_000 });
    const named = Boolean(this.#request.name);
    if (!named || route.server === stale.server) {
      try {
        // Perhaps only the route was wrong.
        const link = { ...stale, address: route.address, server: route.server, unreachable: false };
        await this.#send(link, touch, deadline);
        return link;
      } catch (error) {
        if (!named || !hasReason(error, ...HANDLE_LOST)) throw error;
      }
    }
    return linkTo(route, await this.#router.attempt(route, deadline, opening(this.#request)));
  }

  #release(link: Link): Promise<unknown> {
    const deadline = new Deadline({ timeoutMs: 5000 });
    return this.#send(link, (stub, handle, o) => stub.closeSession({ handle }, o), deadline);
  }

  #send<T>(link: Link, rpc: HandleRpc<T>, deadline: Deadline): Promise<T> {
    return this.#router.attempt(link, deadline, (stub, o) => rpc(stub, link.handle, o));
  }
}

function opening(request: OpenSessionRequest): Rpc<OpenSessionResponse> {
  return (stub, options) => stub.openSession(request, options);
}

function linkTo({ address }: Route, { handle, session }: OpenSessionResponse): Link {
  return { address, server: session?.server ?? "", handle, sessionId: session?.id ?? "" };
}
