package io.tensord;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.grpc.ConnectivityState;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.tensord.v1.OpenSessionRequest;
import io.tensord.v1.TensorServiceGrpc;
import io.tensord.v1.TensorServiceGrpc.TensorServiceBlockingStub;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;

/**
 * A connection to a server, or to any server of a cluster. It connects on first use, and is
 * thread-safe.
 */
public final class Client implements AutoCloseable {
  /** The rule for a call that is safe to repeat after any failure. */
  static final Predicate<TensordException> ALWAYS = failure -> true;

  private static final long FIRST_PAUSE_MS = 20;
  private static final long LONGEST_PAUSE_MS = 1000;
  // An attempt that lasts longer was connected, so that its failure begins a new outage.
  private static final Duration STEADY = Duration.ofSeconds(30);

  private final String address;
  private final Duration timeout;
  private final Duration retryWindow;
  private final Supplier<ManagedChannel> connector;
  private ManagedChannel channel;
  private boolean used;
  private volatile boolean answered;

  /** Checks the configuration, and reads the files that it names. */
  public Client(Config config) {
    address = config.address;
    timeout = config.timeout;
    retryWindow = config.retryWindow;
    connector = config.connector();
    channel = connector.get();
  }

  /**
   * Opens a session, and creates it if need be. With an empty name the session is private, and ends
   * when it is closed. A new named one is durable if the server has a data directory.
   */
  public Session open(String name) {
    return open(OpenSessionRequest.newBuilder().setName(name).build());
  }

  /** Opens a session with every option, such as in-memory and read-only. */
  public Session open(OpenSessionRequest request) {
    return new Session(this, new Lease(this, request));
  }

  /**
   * Makes any call that takes no handle, such as {@code deleteSession}. {@code rpc} must finish the
   * call, and runs again after a failure that certainly had no effect.
   */
  public <T> T invoke(Function<TensorServiceBlockingStub, T> rpc) {
    return retry(deadline(), TensordException::hadNoEffect, rpc);
  }

  /** Ends the connection. Close the sessions first, or their handles stay until they expire. */
  @Override
  public synchronized void close() {
    channel.shutdownNow();
  }

  /** Returns the deadline of a call that starts now, or null if it has none. */
  Deadline deadline() {
    return timeout == null ? null : after(timeout);
  }

  static Deadline after(Duration timeout) {
    return Deadline.after(NANOSECONDS.convert(timeout), NANOSECONDS);
  }

  /**
   * Makes a call, and repeats it after a transient failure for as long as the retry window and the
   * deadline allow. {@code repeatable} is asked just before each repeat.
   */
  <T> T retry(
      Deadline deadline,
      Predicate<TensordException> repeatable,
      Function<TensorServiceBlockingStub, T> rpc) {
    Deadline end = null;
    for (long pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      Deadline steady = after(STEADY);
      try {
        return attempt(deadline, rpc);
      } catch (TensordException e) {
        if (end == null || steady.isExpired()) {
          Duration usual = Duration.ofSeconds(answered ? 120 : 30);
          end = after(Objects.requireNonNullElse(retryWindow, usual));
          end = sooner(sooner(end, deadline), Context.current().getDeadline());
        }
        long jittered = ThreadLocalRandom.current().nextLong(pause / 2, pause);
        if (!e.isTransient() || end.timeRemaining(MILLISECONDS) <= jittered) {
          throw e;
        }
        try {
          Thread.sleep(jittered);
        } catch (InterruptedException interrupt) {
          throw TensordException.interrupted();
        }
        if (!repeatable.test(e)) {
          throw e;
        }
      }
    }
  }

  <T> T attempt(Deadline deadline, Function<TensorServiceBlockingStub, T> rpc) {
    var stub = TensorServiceGrpc.newBlockingStub(channel()).withDeadline(deadline);
    // Cancelling the context ends any stream that the call leaves unfinished.
    Context.CancellableContext context = Context.current().withCancellation();
    Context previous = context.attach();
    try {
      T reply = rpc.apply(stub);
      answered = true;
      return reply;
    } catch (StatusRuntimeException | TensordException failure) {
      TensordException e = TensordException.of(failure);
      if (e.is("UNAVAILABLE")) {
        throw e.adding("is tensord serving at " + address + "?");
      } else if (e.isTransient()) {
        answered = true;
      }
      throw e;
    } finally {
      context.detachAndCancel(previous, null);
    }
  }

  /**
   * Returns the channel, or a new one if it has lost its connection: the old one would keep a
   * restarted pod's former address for 30 seconds, and back off for up to two minutes.
   */
  private synchronized ManagedChannel channel() {
    if (channel.isShutdown()) {
      throw new TensordException(
          Status.Code.FAILED_PRECONDITION, "CLIENT_CLOSED", "the client is closed");
    }
    ConnectivityState state = channel.getState(false);
    if (used && state != ConnectivityState.READY && state != ConnectivityState.CONNECTING) {
      ManagedChannel lost = channel;
      channel = connector.get();
      lost.shutdown();
    }
    used = true;
    channel.getState(true);
    return channel;
  }

  private static Deadline sooner(Deadline deadline, Deadline other) {
    return other == null ? deadline : deadline.minimum(other);
  }
}
