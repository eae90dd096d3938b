package io.tensord;

import static io.tensord.Client.ALWAYS;

import io.grpc.Deadline;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.tensord.v1.CloseSessionRequest;
import io.tensord.v1.GetSessionRequest;
import io.tensord.v1.OpenSessionRequest;
import io.tensord.v1.OpenSessionResponse;
import io.tensord.v1.TensorServiceGrpc.TensorServiceBlockingStub;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Predicate;

/**
 * Keeps a usable handle on one session: it renews the handle, and replaces it when the session has
 * moved or its server has restarted.
 */
final class Lease {
  static final int MAX_REOPENINGS = 3; // Within one attempt.

  private final Client client;
  private final OpenSessionRequest reopening;
  private final AtomicReference<OpenSessionResponse> opened; // Null once closed.
  private final Thread renewal;

  Lease(Client client, OpenSessionRequest request) {
    this.client = client;
    Text.check(request);
    var first = client.retry(client.deadline(), ALWAYS, stub -> stub.openSession(request));
    opened = new AtomicReference<>(first);
    reopening = request.toBuilder().setMode(OpenSessionRequest.Mode.MODE_EXISTING).build();
    var ttl = first.getHandleTtl();
    long period = Duration.ofSeconds(ttl.getSeconds(), ttl.getNanos()).toMillis() / 3;
    renewal = inBackground(() -> renew(Duration.ofMillis(Math.max(period, 10))));
  }

  static Thread inBackground(Runnable task) {
    Thread thread = new Thread(task, "tensord-lease");
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  /** Makes a call as {@link Client#retry} does, with a new handle if the old one is lost. */
  <T> T call(Deadline deadline, Predicate<TensordException> repeatable, Session.Rpc<T> rpc) {
    return client.retry(deadline, repeatable, stub -> attempt(stub, repeatable, rpc));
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

  private <T> T attempt(
      TensorServiceBlockingStub stub, Predicate<TensordException> repeatable, Session.Rpc<T> rpc) {
    for (int reopenings = 0; ; reopenings++) {
      OpenSessionResponse used = current();
      try {
        return rpc.call(stub, used.getHandle());
      } catch (StatusRuntimeException | TensordException failure) {
        TensordException e = TensordException.of(failure);
        if (!e.isHandleLost() || reopening.getName().isEmpty() || reopenings == MAX_REOPENINGS) {
          throw e;
        }
        if (current() == used) {
          reopen(stub, used, e);
        }
        if (!repeatable.test(e)) {
          throw e;
        }
      }
    }
  }

  /** Each caller opens within its own deadline, and the first to finish supplies the handle. */
  private void reopen(
      TensorServiceBlockingStub stub, OpenSessionResponse stale, TensordException refusal) {
    OpenSessionResponse fresh;
    try {
      fresh = stub.openSession(reopening);
    } catch (StatusRuntimeException e) {
      boolean ended = TensordException.of(e).is("SESSION_NOT_FOUND");
      throw ended ? refusal.adding("the session no longer exists") : e;
    }
    if (!fresh.getSession().getId().equals(stale.getSession().getId())) {
      release(fresh);
      throw refusal.adding("another session now has its name");
    } else if (!opened.compareAndSet(stale, fresh)) {
      release(fresh);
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
