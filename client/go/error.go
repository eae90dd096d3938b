package tensord

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error is a failure, found by the server or by this package.
type Error struct {
	// Code is the canonical gRPC code.
	Code codes.Code
	// Reason is a stable name for the cause, such as "SHAPE_MISMATCH". Where the
	// server gave none, it is the name of the code, such as "UNAVAILABLE".
	Reason string
	// Message says what went wrong, for people to read.
	Message string
	// Metadata holds details by name, such as "step".
	Metadata map[string]string
}

// Reason returns the reason of the [*Error] in err's chain, or "" if there is none.
func Reason(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return ""
}

func (e *Error) Error() string {
	return fmt.Sprintf("tensord: %s (%s)", e.Message, e.Reason)
}

// Is lets [errors.Is] match the error of the context that ended a call.
func (e *Error) Is(target error) bool {
	return target == context.Canceled && e.Code == codes.Canceled ||
		target == context.DeadlineExceeded && e.Code == codes.DeadlineExceeded
}

// GRPCStatus lets [status.Code] read the error.
func (e *Error) GRPCStatus() *status.Status {
	return status.New(e.Code, e.Message)
}

func invalid(reason, format string, args ...any) *Error {
	return &Error{Code: codes.InvalidArgument, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// detail returns an entry of the metadata of the error of a gRPC call.
func detail(err error, name string) string {
	if e, ok := errors.AsType[*Error](typed(err)); ok {
		return e.Metadata[name]
	}
	return ""
}

func resultsLost(version uint64) *Error {
	message := fmt.Sprintf("the write committed at version %d, but its reply was lost", version)
	return &Error{codes.DataLoss, "RESULTS_LOST", message, map[string]string{"version": fmt.Sprint(version)}}
}

// typed turns the error of a gRPC call into an *Error, and leaves others alone.
func typed(err error) error {
	s, ok := status.FromError(err)
	if err == nil || !ok || Reason(err) != "" {
		return err
	}
	// gRPC keeps only the text of protobuf's refusal.
	if s.Message() == "grpc: error while marshaling: string field contains invalid UTF-8" {
		return invalid("INVALID_UTF8", "a name or an expression is not valid UTF-8")
	}
	e := &Error{Code: s.Code(), Reason: code.Code(s.Code()).String(), Message: s.Message()}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			e.Reason, e.Metadata = info.GetReason(), info.GetMetadata()
		}
	}
	return e
}
