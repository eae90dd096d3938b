package io.tensord;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import io.grpc.stub.ClientCallStreamObserver;
import io.grpc.stub.ClientResponseObserver;
import io.tensord.v1.TensorServiceGrpc;
import io.tensord.v1.TensorServiceGrpc.TensorServiceBlockingStub;
import io.tensord.v1.UploadHeader;
import io.tensord.v1.UploadRequest;
import io.tensord.v1.UploadResponse;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;

/** One call of Upload, which sends a chunk whenever the connection has room for one. */
final class Upload implements ClientResponseObserver<UploadRequest, UploadResponse> {
  private static final int CHUNK_BYTES = 1 << 20;

  private final CompletableFuture<UploadResponse> outcome = new CompletableFuture<>();
  private final UploadRequest.Builder next = UploadRequest.newBuilder();
  private ByteString unsent; // Null once the stream is closed.
  private UploadResponse reply;

  Upload(UploadHeader header, ByteString data) {
    next.setHeader(header);
    unsent = data;
  }

  /** Makes the call, and fails as those of a blocking stub do. */
  UploadResponse send(TensorServiceBlockingStub stub) {
    TensorServiceGrpc.newStub(stub.getChannel())
        .withDeadline(stub.getCallOptions().getDeadline())
        .upload(this);
    try {
      return outcome.get();
    } catch (ExecutionException e) {
      throw Status.fromThrowable(e).asRuntimeException(Status.trailersFromThrowable(e));
    } catch (InterruptedException e) {
      throw Router.interrupted();
    }
  }

  @Override
  public void beforeStart(ClientCallStreamObserver<UploadRequest> stream) {
    stream.setOnReadyHandler(
        () -> {
          while (unsent != null && stream.isReady()) {
            int size = Math.min(unsent.size(), CHUNK_BYTES);
            stream.onNext(next.setData(unsent.substring(0, size)).build());
            next.clear();
            unsent = unsent.substring(size);
            if (unsent.isEmpty()) {
              unsent = null;
              stream.onCompleted();
            }
          }
        });
  }

  @Override
  public void onNext(UploadResponse reply) {
    this.reply = reply;
  }

  @Override
  public void onError(Throwable failure) {
    outcome.completeExceptionally(failure);
  }

  @Override
  public void onCompleted() {
    outcome.complete(reply);
  }
}
