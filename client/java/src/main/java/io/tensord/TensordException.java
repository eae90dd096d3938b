package io.tensord;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.io.IOException;
import java.security.cert.CertificateException;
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

  /** Keeps the thread interrupted, and returns what its call then throws. */
  static TensordException interrupted() {
    Thread.currentThread().interrupt();
    return new TensordException(Status.Code.CANCELLED, "CANCELLED", "the thread was interrupted");
  }

  static TensordException of(io.tensord.v1.Error error) {
    var info = ErrorInfo.newBuilder().setReason(error.getReason());
    info.putAllMetadata(error.getMetadataMap());
    Status.Code code = Status.fromCodeValue(error.getCode()).getCode();
    return new TensordException(code, info.build(), error.getMessage(), null);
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

  boolean isHandleLost() {
    return is("HANDLE_EXPIRED") || is("SERVER_RESTARTED");
  }

  boolean hadNoEffect() {
    return isHandleLost() || is("DRAINING") || is("OVERLOADED") || is("SESSION_MOVING");
  }

  /** Returns whether the failure may pass by itself. */
  boolean isTransient() {
    for (Throwable cause = getCause(); cause != null; cause = cause.getCause()) {
      if (cause instanceof CertificateException) {
        return false;
      }
    }
    return code == Status.Code.UNAVAILABLE || is("OVERLOADED");
  }

  /** Returns a copy that says that the server did not answer. */
  TensordException unanswered(String address) {
    ErrorInfo unavailable = ErrorInfo.newBuilder().setReason("UNAVAILABLE").build();
    String message = getMessage() + "; is tensord serving at " + address + "?";
    return new TensordException(Status.Code.UNAVAILABLE, unavailable, message, getCause());
  }

  /** Returns a copy with more to say. */
  TensordException adding(String more) {
    return new TensordException(code, info, getMessage() + "; " + more, getCause());
  }
}
