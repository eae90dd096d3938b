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
    readonly reason: string,
    /** Details by name, such as "step". */
    readonly metadata: Readonly<Record<string, string>> = {},
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function invalid(message: string, reason = "INVALID_ARGUMENT"): TensordError {
  return new TensordError(message, Code.InvalidArgument, reason);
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

/** Turns the error of a call into a TensordError, and leaves others alone. */
export function typed(error: unknown): unknown {
  if (!(error instanceof ConnectError)) return error;
  const code = isFromSocket(error) ? Code.Unavailable : error.code;
  let reason = code === Code.Canceled ? "CANCELLED" : Code[code].replace(/\B(?=[A-Z])/g, "_");
  let metadata = {};
  for (const detail of error.details) {
    if ("type" in detail && detail.type === "google.rpc.ErrorInfo") {
      ({ reason, metadata } = fromBinary(ErrorInfoSchema, detail.value));
    }
  }
  return new TensordError(error.rawMessage, code, reason.toUpperCase(), metadata, { cause: error });
}

/** Connect gives a failed handshake or a cut connection several codes; gRPC gives it one. */
function isFromSocket({ cause }: ConnectError): boolean {
  if (!(cause instanceof Error && "code" in cause)) return false;
  return typeof cause.code === "string" && cause.code !== "ABORT_ERR";
}
