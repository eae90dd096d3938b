package io.tensord;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Context;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.io.IOException;
import java.security.cert.CertificateException;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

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

  static TensordException invalid(String message) {
    return invalid("INVALID_ARGUMENT", message);
  }

  static TensordException invalid(String reason, String message) {
    return new TensordException(Status.Code.INVALID_ARGUMENT, reason, message);
  }

  static TensordException resultsLost(long version) {
    var info = ErrorInfo.newBuilder().setReason("RESULTS_LOST");
    info.putMetadata("version", Long.toString(version));
    String message = "the write committed at version " + version + ", but its reply was lost";
    return new TensordException(Status.Code.DATA_LOSS, info.build(), message, null);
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
    if (failure instanceof TensordException typed) {
      return typed;
    }
    Status status = Status.fromThrowable(failure);
    Status.Code code = status.getCode();
    String message = status.getDescription() == null ? code.name() : status.getDescription();
    try {
      var whole = StatusProto.fromStatusAndTrailers(status, Status.trailersFromThrowable(failure));
      for (Any detail : whole.getDetailsList()) {
        if (detail.is(ErrorInfo.class)) {
          return new TensordException(code, detail.unpack(ErrorInfo.class), message, failure);
        }
      }
    } catch (InvalidProtocolBufferException | IllegalArgumentException malformed) {
      failure.addSuppressed(malformed);
    }
    var lost = causes(failure).filter(IOException.class::isInstance).findFirst();
    message += lost.map(cause -> ": " + cause.getMessage()).orElse("");
    // A server that is stopping cancels the calls that it will not answer.
    boolean wanted = !Thread.currentThread().isInterrupted() && !Context.current().isCancelled();
    if (lost.isPresent() || code == Status.Code.CANCELLED && wanted) {
      code = Status.Code.UNAVAILABLE;
    }
    ErrorInfo info = ErrorInfo.newBuilder().setReason(code.name()).build();
    return new TensordException(code, info, message, failure);
  }

  boolean is(String reason) {
    return reason().equals(reason);
  }

  // A lone server that has come back under another name says WRONG_SERVER.
  boolean isHandleLost() {
    return is("HANDLE_EXPIRED") || is("SERVER_RESTARTED") || is("WRONG_SERVER");
  }

  boolean hadNoEffect() {
    return isHandleLost() || is("DRAINING") || is("OVERLOADED") || is("SESSION_MOVING");
  }

  /** Returns whether the failure may pass by itself. */
  boolean isTransient() {
    return (code == Status.Code.UNAVAILABLE || is("OVERLOADED"))
        && causes(this).noneMatch(CertificateException.class::isInstance);
  }

  /** Returns a copy with more to say. */
  TensordException adding(String more) {
    return new TensordException(code, info, getMessage() + "; " + more, getCause());
  }

  private static Stream<Throwable> causes(Throwable failure) {
    return Stream.iterate(failure, Objects::nonNull, Throwable::getCause);
  }
}
