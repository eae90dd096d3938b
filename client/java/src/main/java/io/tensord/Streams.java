package io.tensord;

import com.google.protobuf.ByteString;
import io.grpc.StatusException;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import io.tensord.v1.DownloadRequest;
import io.tensord.v1.DownloadResponse;
import io.tensord.v1.ExecuteRequest;
import io.tensord.v1.ExecuteResponse;
import io.tensord.v1.ExecuteStreamRequest;
import io.tensord.v1.ExecuteStreamResponse;
import io.tensord.v1.Result;
import io.tensord.v1.TensorInfo;
import io.tensord.v1.TensorServiceGrpc;
import io.tensord.v1.TensorServiceGrpc.TensorServiceBlockingStub;
import io.tensord.v1.UploadHeader;
import io.tensord.v1.UploadRequest;
import java.util.Iterator;

/** The calls that move bytes in chunks. Each is one attempt. */
final class Streams {
  static final int CHUNK_BYTES = 1 << 20;

  private Streams() {}

  /** Uploads with the handle and the ids of {@code request}, and answers as a program would. */
  static ExecuteResponse upload(
      TensorServiceBlockingStub stub,
      ExecuteRequest request,
      String name,
      io.tensord.v1.Tensor message) {
    var header = UploadHeader.newBuilder().setName(name).setHandle(request.getHandle());
    header.setDtype(message.getDtype()).addAllShape(message.getShapeList());
    header.setRequestId(request.getRequestId());
    header.addAllForgetRequestIds(request.getForgetRequestIdsList());
    Text.check(name);
    var call =
        ClientCalls.blockingClientStreamingCall(
            stub.getChannel(), TensorServiceGrpc.getUploadMethod(), stub.getCallOptions());
    try {
      boolean open = call.write(UploadRequest.newBuilder().setHeader(header).build());
      for (ByteString unsent = message.getData(); open && !unsent.isEmpty(); ) {
        ByteString chunk = unsent.substring(0, Math.min(unsent.size(), CHUNK_BYTES));
        open = call.write(UploadRequest.newBuilder().setData(chunk).build());
        unsent = unsent.substring(chunk.size());
      }
      call.halfClose();
      TensorInfo stored = call.read().getTensor();
      call.hasNext(); // Waits for the status.
      return ExecuteResponse.newBuilder().addStored(stored).setVersion(stored.getVersion()).build();
    } catch (StatusException e) {
      throw e.getStatus().asRuntimeException(e.getTrailers());
    } catch (InterruptedException e) {
      throw TensordException.interrupted();
    }
  }

  static Tensor download(TensorServiceBlockingStub stub, DownloadRequest request) {
    Text.check(request);
    Iterator<DownloadResponse> parts = stub.download(request);
    DownloadResponse first = parts.next();
    TensorInfo header = first.getHeader();
    Tensor.checkSize(first.getTotalBytes());
    ByteString data = first.getData();
    while (parts.hasNext()) {
      data = data.concat(parts.next().getData());
    }
    return new Tensor(header.getDtype(), header.getShapeList(), data);
  }

  /** Runs a program or a call in one round trip, unless its results need a stream. */
  static ExecuteResponse execute(TensorServiceBlockingStub stub, ExecuteStreamRequest.Builder any) {
    ExecuteStreamRequest one = any.build();
    Text.check(one);
    // A request that releases its inputs cannot be sent a second time.
    if (one.getRequest().getReleaseCount() > 0) {
      return stream(stub, one);
    }
    try {
      return one.hasCall()
          ? stub.callProgram(one.getCall()).getResponse()
          : stub.execute(one.getRequest());
    } catch (StatusRuntimeException e) {
      // This refusal comes before the commit.
      if (!"max_reply_bytes".equals(TensordException.of(e).metadata().get("limit"))) {
        throw e;
      }
    }
    return stream(stub, one);
  }

  private static ExecuteResponse stream(TensorServiceBlockingStub stub, ExecuteStreamRequest one) {
    var method = TensorServiceGrpc.getExecuteStreamMethod();
    Iterator<ExecuteStreamResponse> parts =
        ClientCalls.blockingServerStreamingCall(
            stub.getChannel(), method, stub.getCallOptions(), one);
    ExecuteStreamResponse first = parts.next();
    if (first.hasError()) {
      throw TensordException.of(first.getError());
    }
    ExecuteResponse.Builder reply = first.getResponse().toBuilder();
    for (Result.Builder result : reply.getResultsBuilderList()) {
      var tensor = result.getTensorBuilder();
      Tensor.checkSize(result.getStreamedBytes());
      while (tensor.getData().size() < result.getStreamedBytes()) {
        tensor.setData(tensor.getData().concat(parts.next().getData()));
      }
    }
    parts.hasNext(); // Waits for the status.
    return reply.build();
  }
}
