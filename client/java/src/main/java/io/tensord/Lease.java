package io.tensord;

import static io.tensord.Client.ALWAYS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.grpc.Deadline;
import io.grpc.Status;
import io.tensord.v1.CloseSessionRequest;
import io.tensord.v1.GetSessionRequest;
import io.tensord.v1.OpenSessionRequest;
import io.tensord.v1.OpenSessionResponse;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Predicate;

/**
 * Keeps a usable handle on one session: it renews the handle, and replaces it when the session has
 * moved or its server has restarted.
 */
final class Lease {
  private static final int MAX_REOPENINGS = 4; // Within one call.

  private final Client client;
  private final OpenSessionRequest reopening;
  private final AtomicReference<OpenSessionResponse> opened; // Null once closed.
  private final ReentrantLock replacing = new ReentrantLock();
  private final Thread renewal;

  Lease(Client client, OpenSessionRequest request) {
    this.client = client;
    var first = client.retry(client.deadline(), ALWAYS, stub -> stub.openSession(request));
    opened = new AtomicReference<>(first);
    reopening = request.toBuilder().setMode(OpenSessionRequest.Mode.MODE_EXISTING).build();
    var ttl = first.getHandleTtl();
    long period = Duration.ofSeconds(ttl.getSeconds(), ttl.getNanos()).toMillis() / 3;
    renewal = new Thread(() -> renew(Duration.ofMillis(Math.max(period, 10))), "tensord-lease");
    renewal.setDaemon(true);
    renewal.start();
  }

  /** Makes a call as {@link Client#retry} does, with a new handle if the old one is lost. */
  <T> T call(Deadline deadline, Predicate<TensordException> repeatable, Session.Rpc<T> rpc) {
    for (int reopenings = 0; ; reopenings++) {
      OpenSessionResponse used = current();
      try {
        return client.retry(deadline, repeatable, stub -> rpc.call(stub, current().getHandle()));
      } catch (TensordException e) {
        if (!e.isHandleLost() || reopening.getName().isEmpty() || reopenings == MAX_REOPENINGS) {
          throw e;
        }
        lock(deadline);
        try {
          if (current() == used) {
            reopen(used, e, deadline);
          }
        } finally {
          replacing.unlock();
        }
        if (!repeatable.test(e)) {
          throw e;
        }
      }
    }
  }

  void close() {
    OpenSessionResponse last = opened.getAndSet(null);
    renewal.interrupt();
    if (last != null) {
      release(last);
    }
  }

  private OpenSessionResponse current() {
    OpenSessionResponse current = opened.get();
    if (current == null) {
      throw new TensordException(
          Status.Code.FAILED_PRECONDITION, "SESSION_CLOSED", "the session is closed");
    }
    return current;
  }

  private void lock(Deadline deadline) {
    try {
      long patience = deadline == null ? Long.MAX_VALUE : deadline.timeRemaining(NANOSECONDS);
      if (!replacing.tryLock(patience, NANOSECONDS)) {
        throw TensordException.of(Status.DEADLINE_EXCEEDED.asException());
      }
    } catch (InterruptedException e) {
      throw TensordException.interrupted();
    }
  }

  private void reopen(OpenSessionResponse stale, TensordException refusal, Deadline deadline) {
    OpenSessionResponse fresh;
    try {
      fresh = client.retry(deadline, ALWAYS, stub -> stub.openSession(reopening));
    } catch (TensordException e) {
      throw e.is("SESSION_NOT_FOUND") ? refusal.adding("the session no longer exists") : e;
    }
    boolean same = fresh.getSession().getId().equals(stale.getSession().getId());
    if (!same || !opened.compareAndSet(stale, fresh)) {
      release(fresh);
    }
    if (!same) {
      throw refusal.adding("another session now has its name");
    }
  }

  private void release(OpenSessionResponse unwanted) {
    var request = CloseSessionRequest.newBuilder().setHandle(unwanted.getHandle()).build();
    try {
      client.attempt(Client.after(Duration.ofSeconds(5)), stub -> stub.closeSession(request));
    } catch (TensordException e) {
      // The handle is gone already, or will expire.
    }
  }

  /** Touches the handle until closed. A lasting failure is left for the next call to report. */
  private void renew(Duration period) {
    var request = GetSessionRequest.newBuilder();
    Session.Rpc<?> touch = (stub, handle) -> stub.getSession(request.setHandle(handle).build());
    while (opened.get() != null) {
      try {
        Thread.sleep(period.toMillis());
        call(Client.after(period), ALWAYS, touch);
      } catch (InterruptedException e) {
        return;
      } catch (TensordException e) {
        if (e.is("CLIENT_CLOSED")) {
          return;
        }
      }
    }
  }
}
