import { fromBinary } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { ErrorInfoSchema } from "./gen/tensord/internal/v1/status_pb.js";

/** A failure, found by the server or by this package. */
export class TensordError extends Error {
  override readonly name = "TensordError";

  constructor(
    message: string,
    /** The canonical gRPC code. */
    readonly code: Code,
    /**
     * A stable name for the cause, such as "SHAPE_MISMATCH". Where the server gave none, it is the
     * name of the code, such as "UNAVAILABLE".
     */
    readonly reason = nameOf(code),
    /** Details by name, such as "line" and "column". */
    readonly metadata: Readonly<Record<string, string>> = {},
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function invalid(message: string, reason?: string): TensordError {
  return new TensordError(message, Code.InvalidArgument, reason);
}

export function closed(what: "client" | "session"): TensordError {
  const reason = `${what.toUpperCase()}_CLOSED`;
  return new TensordError(`the ${what} is closed`, Code.FailedPrecondition, reason);
}

export function resultsLost(version: bigint): TensordError {
  const message = `the write committed at version ${version}, but its reply was lost`;
  return new TensordError(message, Code.DataLoss, "RESULTS_LOST", { version: `${version}` });
}

/** Returns a part that the server always sends. */
export function present<T>(part: T | undefined): T {
  if (part !== undefined) return part;
  throw new TensordError("the server's reply is incomplete", Code.Internal);
}

/** Returns a copy of the error with more to say. */
export function adding(error: TensordError, more: string): TensordError {
  const { message, code, reason, metadata, cause } = error;
  return new TensordError(`${message}; ${more}`, code, reason, metadata, { cause });
}

/** Whether a thrown value is a TensordError with one of these reasons. */
export function hasReason(error: unknown, ...reasons: string[]): error is TensordError {
  return error instanceof TensordError && reasons.includes(error.reason);
}

/** Turns the error of an RPC into a TensordError, and leaves others alone. */
export function typed(cause: unknown): unknown {
  if (!(cause instanceof ConnectError)) return cause;
  for (const detail of cause.details) {
    if ("type" in detail && detail.type === "google.rpc.ErrorInfo") {
      const { reason, metadata } = fromBinary(ErrorInfoSchema, detail.value);
      return new TensordError(cause.rawMessage, cause.code, reason, metadata, { cause });
    }
  }
  const code = isConnectionLost(cause) ? Code.Unavailable : cause.code;
  return new TensordError(cause.rawMessage, code, undefined, {}, { cause });
}

/** Whether either side refused the other's certificate, or the server speaks no TLS. */
export function isTlsRefusal(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  return (
    ("code" in error && /CERT|SIGNATURE|_SSL_/.test(`${error.code}`)) || isTlsRefusal(error.cause)
  );
}

/** Connect gives a failed handshake or a cut connection several codes; gRPC gives it one. */
function isConnectionLost({ code, cause, rawMessage }: ConnectError): boolean {
  if (code === Code.Canceled) return true; // A server that is stopping cancels its calls.
  if (code === Code.Unknown) return false; // What an interceptor threw.
  const cutShort = /^(http\/2 stream closed|protocol error: (missing status|incomplete envelope))/;
  return (cause instanceof Error && "code" in cause) || cutShort.test(rawMessage);
}

function nameOf(code: Code): string {
  if (code === Code.Canceled) return "CANCELLED";
  return Code[code].replace(/\B(?=[A-Z])/g, "_").toUpperCase();
}
