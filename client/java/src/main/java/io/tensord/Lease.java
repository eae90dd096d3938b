package io.tensord;

import io.grpc.Deadline;
import io.grpc.Status;
import io.tensord.Router.Route;
import io.tensord.v1.CloseSessionRequest;
import io.tensord.v1.GetSessionRequest;
import io.tensord.v1.GetSessionResponse;
import io.tensord.v1.OpenSessionRequest;
import io.tensord.v1.OpenSessionResponse;
import io.tensord.v1.SessionInfo;
import io.tensord.v1.TensorServiceGrpc.TensorServiceBlockingStub;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Keeps a usable handle on one session: it renews the handle, and replaces it when the session has
 * moved or its server has restarted.
 */
final class Lease {
  /** A handle and the way to its server. */
  private record Link(Route route, OpenSessionResponse opened, AtomicBoolean unreachable) {
    Link(Route route, OpenSessionResponse opened) {
      this(route, opened, new AtomicBoolean());
    }

    SessionInfo session() {
      return opened.getSession();
    }
  }

  private final Router router;
  private final OpenSessionRequest reopening;
  private final AtomicReference<Link> link = new AtomicReference<>(); // Null once closed.
  private final ReentrantLock replacing = new ReentrantLock();
  private final Thread renewal;

  Lease(Router router, OpenSessionRequest request) {
    this.router = router;
    Deadline deadline = router.deadline();
    link.set(router.follow(router.front(""), route -> open(route, deadline, request)));
    reopening = request.toBuilder().setMode(OpenSessionRequest.Mode.MODE_EXISTING).build();
    var ttl = link.get().opened().getHandleTtl();
    long period = Duration.ofSeconds(ttl.getSeconds(), ttl.getNanos()).toMillis() / 3;
    renewal = new Thread(() -> renew(Duration.ofMillis(Math.max(period, 10))), "tensord-lease");
    renewal.setDaemon(true);
    renewal.start();
  }

  /** Makes a call with the handle. One that is refused for its handle had no effect. */
  <T> T invoke(Deadline deadline, Session.Rpc<T> rpc) {
    Link over = current();
    if (over.unreachable().get()) {
      over = replace(over, null, deadline);
    }
    for (int hops = 0; ; hops++) {
      try {
        return send(over, deadline, rpc);
      } catch (TensordException e) {
        // A named session of a cluster may turn up on another server.
        if (e.is("UNAVAILABLE") && isNamed() && !over.session().getAddress().isEmpty()) {
          over.unreachable().set(true);
        }
        if (!isRefusal(e) || hops == Router.MAX_HOPS) {
          throw e;
        }
        over = replace(over, e, deadline);
      }
    }
  }

  void close() {
    Link last = link.getAndSet(null);
    renewal.interrupt();
    if (last != null) {
      release(last);
    }
  }

  private Link current() {
    Link current = link.get();
    if (current == null) {
      throw new TensordException(
          Status.Code.FAILED_PRECONDITION, "SESSION_CLOSED", "the session is closed");
    }
    return current;
  }

  /** Returns a link in place of a refused or unreachable one. Concurrent callers share it. */
  private Link replace(Link stale, TensordException refusal, Deadline deadline) {
    try {
      long patience =
          deadline == null ? Long.MAX_VALUE : deadline.timeRemaining(TimeUnit.NANOSECONDS);
      if (!replacing.tryLock(patience, TimeUnit.NANOSECONDS)) {
        throw new TensordException(
            Status.Code.DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED", "the time ran out");
      }
    } catch (InterruptedException e) {
      throw Router.interrupted();
    }
    try {
      Link current = current();
      return current == stale ? reopen(stale, refusal, deadline) : current;
    } finally {
      replacing.unlock();
    }
  }

  private Link reopen(Link stale, TensordException refusal, Deadline deadline) {
    Route start = stale.route();
    if (refusal == null) {
      start = router.front("");
      refusal =
          new TensordException(
              Status.Code.FAILED_PRECONDITION, "HANDLE_EXPIRED", "the server was out of reach");
    } else if (!isHandleLost(refusal)) {
      start = router.front(refusal.metadata().getOrDefault("server", ""));
    }
    Link fresh;
    try {
      fresh = router.follow(start, route -> relink(stale, route, deadline));
    } catch (TensordException e) {
      throw e.is("SESSION_NOT_FOUND") ? refusal.adding("the session no longer exists") : e;
    }
    if (fresh.session().getId().equals(stale.session().getId())
        && link.compareAndSet(stale, fresh)) {
      return fresh;
    }
    TensordException replaced = refusal.adding("another session now has its name");
    try {
      release(fresh);
    } catch (TensordException e) {
      replaced.addSuppressed(e);
    }
    current();
    throw replaced;
  }

  private Link relink(Link stale, Route route, Deadline deadline) {
    if (!isNamed() || route.server().equals(stale.route().server())) {
      // Perhaps only the route was wrong.
      Link rerouted = new Link(route, stale.opened());
      try {
        send(rerouted, deadline, Lease::touch);
        return rerouted;
      } catch (TensordException e) {
        if (!isNamed() || !isHandleLost(e)) {
          throw e;
        }
      }
    }
    return open(route, deadline, reopening);
  }

  private Link open(Route route, Deadline deadline, OpenSessionRequest request) {
    OpenSessionResponse opened = router.attempt(route, deadline, stub -> stub.openSession(request));
    return new Link(new Route(route.address(), opened.getSession().getServer()), opened);
  }

  private void release(Link over) {
    var request = CloseSessionRequest.newBuilder().setHandle(over.opened().getHandle()).build();
    try {
      router.attempt(
          over.route(), Router.after(Duration.ofSeconds(5)), stub -> stub.closeSession(request));
    } catch (TensordException e) {
      if (!isRefusal(e)) {
        throw e;
      }
    }
  }

  private <T> T send(Link over, Deadline deadline, Session.Rpc<T> rpc) {
    return router.attempt(
        over.route(), deadline, stub -> rpc.call(stub, over.opened().getHandle()));
  }

  /** Touches the handle until closed. A lasting failure is left for the next call to report. */
  private void renew(Duration period) {
    while (link.get() != null) {
      try {
        Thread.sleep(period.toMillis());
        invoke(Router.after(period), Lease::touch);
      } catch (InterruptedException e) {
        return;
      } catch (TensordException e) {
        if (e.is("CLIENT_CLOSED")) {
          return;
        }
      }
    }
  }

  private boolean isNamed() {
    return !reopening.getName().isEmpty();
  }

  private static GetSessionResponse touch(TensorServiceBlockingStub stub, String handle) {
    return stub.getSession(GetSessionRequest.newBuilder().setHandle(handle).build());
  }

  private static boolean isHandleLost(TensordException e) {
    return e.is("HANDLE_EXPIRED") || e.is("SERVER_RESTARTED");
  }

  private static boolean isRefusal(TensordException e) {
    return isHandleLost(e) || e.is("WRONG_SERVER");
  }
}
