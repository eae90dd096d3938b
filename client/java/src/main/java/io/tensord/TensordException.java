package io.tensord;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.io.IOException;
import java.util.Map;

/** A failure, found by the server or by this library. */
public final class TensordException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;
  private final ErrorInfo info;

  TensordException(Status.Code code, String reason, String message) {
    this(code, ErrorInfo.newBuilder().setReason(reason).build(), message, null);
  }

  private TensordException(Status.Code code, ErrorInfo info, String message, Throwable cause) {
    super(message, cause);
    this.code = code;
    this.info = info;
  }

  /** Returns the canonical gRPC code. */
  public Status.Code code() {
    return code;
  }

  /**
   * Returns a stable name for the cause, such as "SHAPE_MISMATCH". Where the server gave none, it
   * is the name of the code, such as "UNAVAILABLE".
   */
  public String reason() {
    return info.getReason();
  }

  /** Returns details by name, such as "step". */
  public Map<String, String> metadata() {
    return info.getMetadataMap();
  }

  static TensordException invalid(String reason, String format, Object... arguments) {
    return new TensordException(Status.Code.INVALID_ARGUMENT, reason, format.formatted(arguments));
  }

  static TensordException of(Throwable failure) {
    Status status = Status.fromThrowable(failure);
    Status.Code code = status.getCode();
    String message = status.getDescription() == null ? code.name() : status.getDescription();
    for (Throwable cause = status.getCause(); cause != null; cause = cause.getCause()) {
      if (cause instanceof IOException) {
        code = Status.Code.UNAVAILABLE;
        message += ": " + cause.getMessage();
        break;
      }
    }
    ErrorInfo info = ErrorInfo.newBuilder().setReason(code.name()).build();
    try {
      for (Any detail :
          StatusProto.fromStatusAndTrailers(status, Status.trailersFromThrowable(failure))
              .getDetailsList()) {
        if (detail.is(ErrorInfo.class)) {
          info = detail.unpack(ErrorInfo.class);
        }
      }
    } catch (InvalidProtocolBufferException | IllegalArgumentException malformed) {
      failure.addSuppressed(malformed);
    }
    return new TensordException(code, info, message, failure);
  }

  boolean is(String reason) {
    return reason().equals(reason);
  }

  /** Returns a copy that says that the server did not answer. */
  TensordException unavailable() {
    ErrorInfo unanswered = ErrorInfo.newBuilder().setReason("UNAVAILABLE").build();
    return new TensordException(Status.Code.UNAVAILABLE, unanswered, getMessage(), getCause());
  }

  /** Returns a copy with more to say. */
  TensordException adding(String more) {
    return new TensordException(code, info, getMessage() + "; " + more, getCause());
  }
}
