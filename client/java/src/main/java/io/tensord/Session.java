package io.tensord;

import static io.tensord.Client.ALWAYS;

import io.grpc.Deadline;
import io.tensord.v1.CallProgramRequest;
import io.tensord.v1.DownloadRequest;
import io.tensord.v1.ExecuteRequest;
import io.tensord.v1.ExecuteResponse;
import io.tensord.v1.ExecuteStreamRequest;
import io.tensord.v1.GetTensorInfoRequest;
import io.tensord.v1.ListTensorsRequest;
import io.tensord.v1.NoParameters;
import io.tensord.v1.Step;
import io.tensord.v1.TensorInfo;
import io.tensord.v1.TensorServiceGrpc.TensorServiceBlockingStub;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Predicate;

/** An open handle on a session, which a daemon thread renews until it is closed. Thread-safe. */
public final class Session implements AutoCloseable {
  /** A call that takes a handle. */
  @FunctionalInterface
  public interface Rpc<T> {
    /** Makes the call through the stub, and finishes it. */
    T call(TensorServiceBlockingStub stub, String handle);
  }

  /** Makes one attempt at a write, given a request that has its handle and ids. */
  private interface Sender {
    ExecuteResponse send(TensorServiceBlockingStub stub, ExecuteRequest request);
  }

  // The server keeps a request id for five minutes.
  private static final Duration RESEND_LIMIT = Duration.ofMinutes(4);

  private final Client client;
  private final Lease lease;
  private final BlockingQueue<String> answeredIds = new LinkedBlockingQueue<>();

  Session(Client client, Lease lease) {
    this.client = client;
    this.lease = lease;
  }

  /** Stores a tensor, replacing any of that name. */
  public TensorInfo upload(String name, Tensor tensor) {
    return store(client.deadline(), name, tensor.toProto());
  }

  /** Adds one row, or many, to a stored tensor in one commit. */
  public TensorInfo append(String name, Tensor rows) {
    Program program = new Program();
    var op = Step.newBuilder().setAppend(NoParameters.getDefaultInstance());
    program.store(name, program.apply(op, Value.stored(name), rows));
    return stored(stageAndRun(client.deadline(), program.toRequest()));
  }

  /** Returns the table of this name, which need not exist yet. This makes no call. */
  public Table table(String name) {
    return new Table(this, name);
  }

  /** Removes stored tensors, all or none. Each must exist. */
  public void delete(String... names) {
    var request = ExecuteRequest.newBuilder();
    request.getProgramBuilder().addAllDelete(List.of(names));
    run(client.deadline(), request);
  }

  /** Returns a stored tensor. */
  public Tensor download(String name) {
    var request = DownloadRequest.newBuilder().setName(name);
    return read((stub, handle) -> Streams.download(stub, request.setHandle(handle).build()));
  }

  /** Describes the stored tensors whose names begin with a prefix, in the order of their names. */
  public List<TensorInfo> list(String prefix) {
    List<TensorInfo> infos = new ArrayList<>();
    var request = ListTensorsRequest.newBuilder().setPrefix(prefix);
    Text.check(prefix);
    do {
      var page = read((stub, handle) -> stub.listTensors(request.setHandle(handle).build()));
      infos.addAll(page.getTensorsList());
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    return infos;
  }

  /** Returns a stored tensor's dtype, shape and version. */
  public TensorInfo info(String name) {
    return tensorInfo(GetTensorInfoRequest.newBuilder().setName(name), client.deadline());
  }

  /**
   * Returns {@link #info} once the tensor exists at a version above {@code newerThan}, or fails
   * with DEADLINE_EXCEEDED.
   */
  public TensorInfo await(String name, long newerThan, Duration timeout) {
    var request = GetTensorInfoRequest.newBuilder().setName(name);
    return tensorInfo(request.setWait(true).setNewerThan(newerThan), Client.after(timeout));
  }

  /**
   * Runs statements such as "top_k(docs @ q, 5)". A name in them is one of the inputs, or else a
   * stored tensor. An assignment stores, and each bare expression is a result.
   */
  public Results eval(String source, Map<String, ? extends Value> inputs) {
    return execute(Program.fromText(source, inputs));
  }

  /** Runs a program. */
  public Results execute(Program program) {
    ExecuteRequest.Builder request = program.toRequest();
    boolean callersId = !request.getRequestId().isEmpty();
    return Results.of(stageAndRun(client.deadline(), request), program.results(), callersId);
  }

  /** Keeps a program in the session, for any client to call by name. */
  public void define(String name, Program program) {
    execute(new Program().define(name, program));
  }

  /** Keeps statements as a program. The signature lists its parameters: "q: f32[384], k". */
  public void define(String name, String signature, String source) {
    var request = ExecuteRequest.newBuilder();
    var definition = request.addDefineBuilder().setName(name).getDefinitionBuilder();
    definition.setSignature(signature).getBodyBuilder().setSource(source);
    run(client.deadline(), request);
  }

  /** Runs a stored program, with an argument for each of its parameters. */
  public Results call(String name, Map<String, ? extends Value> arguments) {
    var call = CallProgramRequest.newBuilder().setName(name);
    arguments.forEach((parameter, value) -> call.putArguments(parameter, value.toOperand()));
    Sender sender =
        (stub, request) -> {
          call.setHandle(request.getHandle()).setRequestId(request.getRequestId());
          call.clearForgetRequestIds().addAllForgetRequestIds(request.getForgetRequestIdsList());
          return Streams.execute(stub, ExecuteStreamRequest.newBuilder().setCall(call));
        };
    ExecuteResponse reply = write(client.deadline(), ExecuteRequest.newBuilder(), sender);
    return Results.of(reply, List.of(), false);
  }

  /** As {@link Client#invoke}, for a call that takes a handle, such as {@code listPrograms}. */
  public <T> T invoke(Rpc<T> rpc) {
    return lease.call(client.deadline(), TensordException::hadNoEffect, rpc);
  }

  /** Gives the handle back, which frees its "$" names. Failing that, the handle expires. */
  @Override
  public void close() {
    lease.close();
  }

  private TensorInfo tensorInfo(GetTensorInfoRequest.Builder request, Deadline deadline) {
    Text.check(request.getName());
    Rpc<TensorInfo> rpc =
        (stub, handle) -> stub.getTensorInfo(request.setHandle(handle).build()).getTensor();
    return lease.call(deadline, ALWAYS, rpc);
  }

  private <T> T read(Rpc<T> rpc) {
    return lease.call(client.deadline(), ALWAYS, rpc);
  }

  private TensorInfo store(Deadline deadline, String name, io.tensord.v1.Tensor tensor) {
    Sender sender = (stub, request) -> Streams.upload(stub, request, name, tensor);
    return stored(write(deadline, ExecuteRequest.newBuilder(), sender));
  }

  /** Runs a request, after uploading the values that are too large to travel in it. */
  private ExecuteResponse stageAndRun(Deadline deadline, ExecuteRequest.Builder request) {
    var staged = Staging.extract(request);
    if (!staged.isEmpty() && request.getRequestId().isEmpty()) {
      request.setRequestId(UUID.randomUUID().toString()); // All the tries share it.
    }
    for (int tries = 1; ; tries++) {
      try {
        staged.forEach((name, tensor) -> store(deadline, name, tensor));
        return run(deadline, request.clone());
      } catch (TensordException e) {
        // A "$" name goes with its handle. A commit that misses it has not happened before.
        boolean missed = e.is("TENSOR_NOT_FOUND") && staged.containsKey(e.metadata().get("name"));
        if (missed && tries < Lease.MAX_REOPENINGS) {
          continue;
        }
        if (!staged.isEmpty()) {
          // The values may have arrived without the request that frees them.
          var release = ExecuteRequest.newBuilder().addAllRelease(staged.keySet());
          CompletableFuture.runAsync(() -> run(null, release), Lease::inBackground);
        }
        throw e;
      }
    }
  }

  private ExecuteResponse run(Deadline deadline, ExecuteRequest.Builder request) {
    Sender sender =
        (stub, whole) -> Streams.execute(stub, ExecuteStreamRequest.newBuilder().setRequest(whole));
    return write(deadline, request, sender);
  }

  /** Makes a call that may commit, so that it takes effect at most once. */
  private ExecuteResponse write(Deadline deadline, ExecuteRequest.Builder request, Sender sender) {
    // Not once it is sent twice, since its first copy may still be on its way.
    AtomicBoolean forgettable = new AtomicBoolean(request.getRequestId().isEmpty());
    if (forgettable.get()) {
      request.setRequestId(UUID.randomUUID().toString());
    }
    List<String> forget = new ArrayList<>();
    answeredIds.drainTo(forget);
    request.addAllForgetRequestIds(forget);

    Deadline lastResend = Client.after(RESEND_LIMIT);
    Predicate<TensordException> repeatable =
        failure -> {
          forgettable.set(false);
          return !lastResend.isExpired();
        };
    Rpc<ExecuteResponse> rpc =
        (stub, handle) -> sender.send(stub, request.setHandle(handle).build());
    ExecuteResponse reply = lease.call(deadline, repeatable, rpc);
    if (forgettable.get() && reply.getVersion() != 0) {
      answeredIds.add(request.getRequestId());
    }
    return reply;
  }

  private static TensorInfo stored(ExecuteResponse reply) {
    if (reply.getStoredCount() == 0) {
      throw TensordException.resultsLost(reply.getVersion());
    }
    return reply.getStored(0);
  }
}
