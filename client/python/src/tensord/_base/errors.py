"""The exceptions. Each derives from `Error` and from the built-in that NumPy would raise."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import grpc
import numpy as np
from google.rpc import error_details_pb2, status_pb2

Code = grpc.StatusCode
CODES = {code.value[0]: code for code in Code}


class Error(Exception):
    """A failure, found by the server or by the client.

    Attributes:
        code: The canonical gRPC code.
        reason: A stable name for the cause, such as "SHAPE_MISMATCH".
        metadata: The server's details, by name.
    """

    def __init__(
        self,
        message: str,
        reason: str = "INVALID_ARGUMENT",
        code: Code = Code.INVALID_ARGUMENT,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = code
        self.metadata = dict(metadata or {})

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it.


class InvalidValueError(Error, ValueError):
    """A shape or an argument does not suit the op."""


class InvalidTypeError(Error, TypeError):
    """A dtype or a Python type does not suit the op."""


class NumberOverflowError(InvalidValueError, OverflowError):
    """A Python number does not fit the dtype that it has to take."""


class InvalidTextError(InvalidValueError, UnicodeError):
    """A string is not valid Unicode, as with a lone surrogate."""


class BreaksTableError(InvalidValueError):
    """A write would leave a table with a repeated key, or with columns of unequal length."""


class ZeroWeightsError(InvalidValueError, ZeroDivisionError):
    """The weights of an average sum to zero."""


class NumericalError(Error, FloatingPointError):
    """NaN became an integer, or an integer was divided by zero, where that was set to raise."""


class OutOfRangeError(Error, IndexError):
    """An index selects something that the array does not have."""


class AxisError(InvalidValueError, OutOfRangeError):
    """An axis is not one of the array's."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or a decomposition did not converge."""


class NotFoundError(Error, KeyError):
    """No tensor, program or session has the name."""


class TableNotFoundError(NotFoundError):
    """A column is needed of a table that does not exist."""


class ColumnNotFoundError(NotFoundError):
    """A table has no column of the name."""


class ResourceError(Error, MemoryError):
    """The request is over the memory budget or another of the server's limits."""


class ConflictError(Error):
    """A name is not at the version that a transaction requires, or writers outran a download."""


class DeadlineError(Error, TimeoutError):
    """The time ran out."""


class AccessError(Error, PermissionError):
    """The token is missing or wrong, or its role or `read_only` does not allow this."""


class StorageError(Error, OSError):
    """The server's disk is full or has failed, or what it holds is damaged."""


class SessionError(Error, ConnectionError):
    """The server cannot be reached, or the session, an array or a result is gone."""


_BY_REASON: dict[str, type[Error]] = {
    "DTYPE_UNSUPPORTED": InvalidTypeError,
    "VALUE_OUT_OF_RANGE": NumberOverflowError,
    "INVALID_UTF8": InvalidTextError,
    "BREAKS_TABLE": BreaksTableError,
    "TABLE_NOT_FOUND": TableNotFoundError,
    "COLUMN_NOT_FOUND": ColumnNotFoundError,
    "INVALID_CAST": NumericalError,
    "DIVISION_BY_ZERO": NumericalError,
    "INTEGER_OVERFLOW": NumericalError,
    "AXIS_OUT_OF_RANGE": AxisError,
    "INDEX_OUT_OF_RANGE": OutOfRangeError,
    "NOT_DIFFERENTIABLE": InvalidTypeError,
    "SINGULAR_MATRIX": LinAlgError,
    "NOT_POSITIVE_DEFINITE": LinAlgError,
    "NO_CONVERGENCE": LinAlgError,
    "GUARD_FAILED": InvalidValueError,
    "NOT_DURABLE": InvalidValueError,
    "PROGRAM_IN_USE": InvalidValueError,
    "DISK_FULL": StorageError,
    "STORAGE_FAILED": StorageError,
    "FORMAT_TOO_NEW": StorageError,
    "DATA_LOSS": StorageError,
    "HANDLE_EXPIRED": SessionError,
    "SERVER_RESTARTED": SessionError,
    "WRONG_SERVER": SessionError,
}

_BY_CODE: dict[Code, type[Error]] = {
    Code.INVALID_ARGUMENT: InvalidValueError,
    Code.OUT_OF_RANGE: OutOfRangeError,
    Code.NOT_FOUND: NotFoundError,
    Code.RESOURCE_EXHAUSTED: ResourceError,
    Code.ABORTED: ConflictError,
    Code.DEADLINE_EXCEEDED: DeadlineError,
    Code.PERMISSION_DENIED: AccessError,
    Code.UNAUTHENTICATED: AccessError,
    Code.UNAVAILABLE: SessionError,
}


def from_status(code: Code, message: str, trailers: Iterable[tuple[str, Any]]) -> Error:
    """Returns the exception for a failed gRPC call."""
    info = error_details_pb2.ErrorInfo()
    for key, value in trailers:
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                detail.Unpack(info)
    # gRPC itself cancels the calls that reach a server in the last moment of its shutdown.
    if code is Code.CANCELLED and not info.reason:
        code = Code.UNAVAILABLE
    return from_reason(code, message, info.reason or code.name, info.metadata)


def from_reason(code: Code, message: str, reason: str, metadata: Mapping[str, str]) -> Error:
    """Returns the exception for a failure that a server has reported."""
    kind = _BY_REASON.get(reason) or _BY_CODE.get(code, Error)
    return kind(message or code.name, reason, code, metadata)


def reworded(error: Error, message: str) -> Error:
    """Returns an error of the same kind, with no traceback to keep arrays alive."""
    return type(error)(message, error.reason, error.code, error.metadata)


def blame(error: Error, op: str, origin: str = "") -> Error:
    """Returns the error with the op's Python name in place of the step's number."""
    cause = re.sub(r"^step \d+( \([^)]*\))?: ", "", str(error))
    return reworded(error, f"{op}: {cause}" + (f" (called at {origin})" if origin else ""))


def misuse(message: str, reason: str) -> Error:
    """Returns the error for a call that the client's state does not allow."""
    return InvalidValueError(message, reason, Code.FAILED_PRECONDITION)
