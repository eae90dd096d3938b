from google.protobuf import duration_pb2 as _duration_pb2
from tensord.v1 import ops_pb2 as _ops_pb2
from tensord.v1 import program_pb2 as _program_pb2
from tensord.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLE_UNSPECIFIED: _ClassVar[Role]
    ROLE_READ: _ClassVar[Role]
    ROLE_WRITE: _ClassVar[Role]
    ROLE_ADMIN: _ClassVar[Role]

class Encoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENCODING_UNSPECIFIED: _ClassVar[Encoding]
    ENCODING_BYTES: _ClassVar[Encoding]
    ENCODING_NUMBERS: _ClassVar[Encoding]
ROLE_UNSPECIFIED: Role
ROLE_READ: Role
ROLE_WRITE: Role
ROLE_ADMIN: Role
ENCODING_UNSPECIFIED: Encoding
ENCODING_BYTES: Encoding
ENCODING_NUMBERS: Encoding

class GetServerInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("version", "server", "boot_id", "instruction_set", "threads", "limits", "dtypes", "ops", "used_bytes", "tenant", "role", "durable", "address")
    class LimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    BOOT_ID_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_SET_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    DTYPES_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    DURABLE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    version: str
    server: str
    boot_id: str
    instruction_set: str
    threads: int
    limits: _containers.ScalarMap[str, int]
    dtypes: _containers.RepeatedCompositeFieldContainer[DtypeInfo]
    ops: _containers.RepeatedScalarFieldContainer[str]
    used_bytes: int
    tenant: str
    role: Role
    durable: bool
    address: str
    def __init__(self, version: _Optional[str] = ..., server: _Optional[str] = ..., boot_id: _Optional[str] = ..., instruction_set: _Optional[str] = ..., threads: _Optional[int] = ..., limits: _Optional[_Mapping[str, int]] = ..., dtypes: _Optional[_Iterable[_Union[DtypeInfo, _Mapping]]] = ..., ops: _Optional[_Iterable[str]] = ..., used_bytes: _Optional[int] = ..., tenant: _Optional[str] = ..., role: _Optional[_Union[Role, str]] = ..., durable: bool = ..., address: _Optional[str] = ...) -> None: ...

class DtypeInfo(_message.Message):
    __slots__ = ("dtype", "name", "byte_size")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    BYTE_SIZE_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    name: str
    byte_size: int
    def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., name: _Optional[str] = ..., byte_size: _Optional[int] = ...) -> None: ...

class OpenSessionRequest(_message.Message):
    __slots__ = ("name", "mode", "read_only", "durable", "session_ttl", "handle_ttl", "in_memory")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[OpenSessionRequest.Mode]
        MODE_EITHER: _ClassVar[OpenSessionRequest.Mode]
        MODE_CREATE: _ClassVar[OpenSessionRequest.Mode]
        MODE_EXISTING: _ClassVar[OpenSessionRequest.Mode]
    MODE_UNSPECIFIED: OpenSessionRequest.Mode
    MODE_EITHER: OpenSessionRequest.Mode
    MODE_CREATE: OpenSessionRequest.Mode
    MODE_EXISTING: OpenSessionRequest.Mode
    NAME_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    DURABLE_FIELD_NUMBER: _ClassVar[int]
    SESSION_TTL_FIELD_NUMBER: _ClassVar[int]
    HANDLE_TTL_FIELD_NUMBER: _ClassVar[int]
    IN_MEMORY_FIELD_NUMBER: _ClassVar[int]
    name: str
    mode: OpenSessionRequest.Mode
    read_only: bool
    durable: bool
    session_ttl: _duration_pb2.Duration
    handle_ttl: _duration_pb2.Duration
    in_memory: bool
    def __init__(self, name: _Optional[str] = ..., mode: _Optional[_Union[OpenSessionRequest.Mode, str]] = ..., read_only: bool = ..., durable: bool = ..., session_ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., handle_ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., in_memory: bool = ...) -> None: ...

class OpenSessionResponse(_message.Message):
    __slots__ = ("handle", "session", "created", "handle_ttl")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    HANDLE_TTL_FIELD_NUMBER: _ClassVar[int]
    handle: str
    session: SessionInfo
    created: bool
    handle_ttl: _duration_pb2.Duration
    def __init__(self, handle: _Optional[str] = ..., session: _Optional[_Union[SessionInfo, _Mapping]] = ..., created: bool = ..., handle_ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class SessionInfo(_message.Message):
    __slots__ = ("id", "name", "server", "address", "durable", "version", "tensor_count", "handle_count", "used_bytes", "limit_bytes", "ttl", "program_count", "tenant", "problem")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    DURABLE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TENSOR_COUNT_FIELD_NUMBER: _ClassVar[int]
    HANDLE_COUNT_FIELD_NUMBER: _ClassVar[int]
    USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_COUNT_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    server: str
    address: str
    durable: bool
    version: int
    tensor_count: int
    handle_count: int
    used_bytes: int
    limit_bytes: int
    ttl: _duration_pb2.Duration
    program_count: int
    tenant: str
    problem: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., server: _Optional[str] = ..., address: _Optional[str] = ..., durable: bool = ..., version: _Optional[int] = ..., tensor_count: _Optional[int] = ..., handle_count: _Optional[int] = ..., used_bytes: _Optional[int] = ..., limit_bytes: _Optional[int] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., program_count: _Optional[int] = ..., tenant: _Optional[str] = ..., problem: _Optional[str] = ...) -> None: ...

class GetSessionRequest(_message.Message):
    __slots__ = ("handle",)
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    handle: str
    def __init__(self, handle: _Optional[str] = ...) -> None: ...

class GetSessionResponse(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: SessionInfo
    def __init__(self, session: _Optional[_Union[SessionInfo, _Mapping]] = ...) -> None: ...

class CloseSessionRequest(_message.Message):
    __slots__ = ("handle",)
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    handle: str
    def __init__(self, handle: _Optional[str] = ...) -> None: ...

class CloseSessionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListSessionsRequest(_message.Message):
    __slots__ = ("prefix", "page_size", "page_token", "all_tenants")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ALL_TENANTS_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    page_size: int
    page_token: str
    all_tenants: bool
    def __init__(self, prefix: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., all_tenants: bool = ...) -> None: ...

class ListSessionsResponse(_message.Message):
    __slots__ = ("sessions", "next_page_token")
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedCompositeFieldContainer[SessionInfo]
    next_page_token: str
    def __init__(self, sessions: _Optional[_Iterable[_Union[SessionInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteSessionRequest(_message.Message):
    __slots__ = ("name", "tenant")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ...) -> None: ...

class DeleteSessionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Precondition(_message.Message):
    __slots__ = ("name", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class UploadHeader(_message.Message):
    __slots__ = ("handle", "name", "dtype", "shape", "crc32c", "preconditions", "request_id", "forget_request_ids")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    CRC32C_FIELD_NUMBER: _ClassVar[int]
    PRECONDITIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    FORGET_REQUEST_IDS_FIELD_NUMBER: _ClassVar[int]
    handle: str
    name: str
    dtype: _tensor_pb2.Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    crc32c: int
    preconditions: _containers.RepeatedCompositeFieldContainer[Precondition]
    request_id: str
    forget_request_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, handle: _Optional[str] = ..., name: _Optional[str] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., crc32c: _Optional[int] = ..., preconditions: _Optional[_Iterable[_Union[Precondition, _Mapping]]] = ..., request_id: _Optional[str] = ..., forget_request_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class UploadRequest(_message.Message):
    __slots__ = ("header", "data")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    header: UploadHeader
    data: bytes
    def __init__(self, header: _Optional[_Union[UploadHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class UploadResponse(_message.Message):
    __slots__ = ("tensor", "already_applied")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    ALREADY_APPLIED_FIELD_NUMBER: _ClassVar[int]
    tensor: _tensor_pb2.TensorInfo
    already_applied: bool
    def __init__(self, tensor: _Optional[_Union[_tensor_pb2.TensorInfo, _Mapping]] = ..., already_applied: bool = ...) -> None: ...

class DownloadRequest(_message.Message):
    __slots__ = ("handle", "name", "subscripts", "checksum")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTS_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    handle: str
    name: str
    subscripts: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Subscript]
    checksum: bool
    def __init__(self, handle: _Optional[str] = ..., name: _Optional[str] = ..., subscripts: _Optional[_Iterable[_Union[_ops_pb2.Subscript, _Mapping]]] = ..., checksum: bool = ...) -> None: ...

class DownloadResponse(_message.Message):
    __slots__ = ("header", "data", "crc32c", "total_bytes")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    CRC32C_FIELD_NUMBER: _ClassVar[int]
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    header: _tensor_pb2.TensorInfo
    data: bytes
    crc32c: int
    total_bytes: int
    def __init__(self, header: _Optional[_Union[_tensor_pb2.TensorInfo, _Mapping]] = ..., data: _Optional[bytes] = ..., crc32c: _Optional[int] = ..., total_bytes: _Optional[int] = ...) -> None: ...

class GetTensorInfoRequest(_message.Message):
    __slots__ = ("handle", "name", "wait", "newer_than")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    NEWER_THAN_FIELD_NUMBER: _ClassVar[int]
    handle: str
    name: str
    wait: bool
    newer_than: int
    def __init__(self, handle: _Optional[str] = ..., name: _Optional[str] = ..., wait: bool = ..., newer_than: _Optional[int] = ...) -> None: ...

class GetTensorInfoResponse(_message.Message):
    __slots__ = ("tensor",)
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: _tensor_pb2.TensorInfo
    def __init__(self, tensor: _Optional[_Union[_tensor_pb2.TensorInfo, _Mapping]] = ...) -> None: ...

class ListTensorsRequest(_message.Message):
    __slots__ = ("handle", "prefix", "page_size", "page_token")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    handle: str
    prefix: str
    page_size: int
    page_token: str
    def __init__(self, handle: _Optional[str] = ..., prefix: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListTensorsResponse(_message.Message):
    __slots__ = ("tensors", "next_page_token")
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorInfo]
    next_page_token: str
    def __init__(self, tensors: _Optional[_Iterable[_Union[_tensor_pb2.TensorInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ExecuteRequest(_message.Message):
    __slots__ = ("handle", "program", "encoding", "check_only", "preconditions", "request_id", "release", "explain", "define", "delete_programs", "forget_request_ids")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    CHECK_ONLY_FIELD_NUMBER: _ClassVar[int]
    PRECONDITIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    DEFINE_FIELD_NUMBER: _ClassVar[int]
    DELETE_PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    FORGET_REQUEST_IDS_FIELD_NUMBER: _ClassVar[int]
    handle: str
    program: _program_pb2.Program
    encoding: Encoding
    check_only: bool
    preconditions: _containers.RepeatedCompositeFieldContainer[Precondition]
    request_id: str
    release: _containers.RepeatedScalarFieldContainer[str]
    explain: bool
    define: _containers.RepeatedCompositeFieldContainer[NamedDefinition]
    delete_programs: _containers.RepeatedScalarFieldContainer[str]
    forget_request_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, handle: _Optional[str] = ..., program: _Optional[_Union[_program_pb2.Program, _Mapping]] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., check_only: bool = ..., preconditions: _Optional[_Iterable[_Union[Precondition, _Mapping]]] = ..., request_id: _Optional[str] = ..., release: _Optional[_Iterable[str]] = ..., explain: bool = ..., define: _Optional[_Iterable[_Union[NamedDefinition, _Mapping]]] = ..., delete_programs: _Optional[_Iterable[str]] = ..., forget_request_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class NamedDefinition(_message.Message):
    __slots__ = ("name", "definition")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    name: str
    definition: _program_pb2.Definition
    def __init__(self, name: _Optional[str] = ..., definition: _Optional[_Union[_program_pb2.Definition, _Mapping]] = ...) -> None: ...

class ProgramVersion(_message.Message):
    __slots__ = ("name", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class ExecuteResponse(_message.Message):
    __slots__ = ("results", "stored", "read", "version", "already_applied", "queue_time", "compute_time", "kernels", "called", "defined", "warnings", "results_lost")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ALREADY_APPLIED_FIELD_NUMBER: _ClassVar[int]
    QUEUE_TIME_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_TIME_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    CALLED_FIELD_NUMBER: _ClassVar[int]
    DEFINED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_LOST_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    stored: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorInfo]
    read: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorInfo]
    version: int
    already_applied: bool
    queue_time: _duration_pb2.Duration
    compute_time: _duration_pb2.Duration
    kernels: _containers.RepeatedScalarFieldContainer[str]
    called: _containers.RepeatedCompositeFieldContainer[ProgramVersion]
    defined: _containers.RepeatedCompositeFieldContainer[ProgramInfo]
    warnings: _containers.RepeatedCompositeFieldContainer[StepWarning]
    results_lost: bool
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., stored: _Optional[_Iterable[_Union[_tensor_pb2.TensorInfo, _Mapping]]] = ..., read: _Optional[_Iterable[_Union[_tensor_pb2.TensorInfo, _Mapping]]] = ..., version: _Optional[int] = ..., already_applied: bool = ..., queue_time: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., compute_time: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., kernels: _Optional[_Iterable[str]] = ..., called: _Optional[_Iterable[_Union[ProgramVersion, _Mapping]]] = ..., defined: _Optional[_Iterable[_Union[ProgramInfo, _Mapping]]] = ..., warnings: _Optional[_Iterable[_Union[StepWarning, _Mapping]]] = ..., results_lost: bool = ...) -> None: ...

class StepWarning(_message.Message):
    __slots__ = ("step", "reason", "message", "line", "column")
    STEP_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    step: int
    reason: str
    message: str
    line: int
    column: int
    def __init__(self, step: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., line: _Optional[int] = ..., column: _Optional[int] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("name", "tensor", "streamed_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    STREAMED_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    tensor: _tensor_pb2.Tensor
    streamed_bytes: int
    def __init__(self, name: _Optional[str] = ..., tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., streamed_bytes: _Optional[int] = ...) -> None: ...

class ExecuteStreamRequest(_message.Message):
    __slots__ = ("request", "call")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    request: ExecuteRequest
    call: CallProgramRequest
    def __init__(self, request: _Optional[_Union[ExecuteRequest, _Mapping]] = ..., call: _Optional[_Union[CallProgramRequest, _Mapping]] = ...) -> None: ...

class ExecuteStreamResponse(_message.Message):
    __slots__ = ("response", "error", "data")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    response: ExecuteResponse
    error: Error
    data: bytes
    def __init__(self, response: _Optional[_Union[ExecuteResponse, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message", "reason", "metadata")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    reason: str
    metadata: _containers.ScalarMap[str, str]
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., reason: _Optional[str] = ..., metadata: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ProgramInfo(_message.Message):
    __slots__ = ("name", "description", "parameters", "results", "version", "step_count", "constant_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STEP_COUNT_FIELD_NUMBER: _ClassVar[int]
    CONSTANT_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    parameters: _containers.RepeatedCompositeFieldContainer[_program_pb2.Declaration]
    results: _containers.RepeatedCompositeFieldContainer[_program_pb2.Declaration]
    version: int
    step_count: int
    constant_bytes: int
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., parameters: _Optional[_Iterable[_Union[_program_pb2.Declaration, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[_program_pb2.Declaration, _Mapping]]] = ..., version: _Optional[int] = ..., step_count: _Optional[int] = ..., constant_bytes: _Optional[int] = ...) -> None: ...

class DefineProgramRequest(_message.Message):
    __slots__ = ("handle", "name", "definition")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    handle: str
    name: str
    definition: _program_pb2.Definition
    def __init__(self, handle: _Optional[str] = ..., name: _Optional[str] = ..., definition: _Optional[_Union[_program_pb2.Definition, _Mapping]] = ...) -> None: ...

class DefineProgramResponse(_message.Message):
    __slots__ = ("program",)
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    program: ProgramInfo
    def __init__(self, program: _Optional[_Union[ProgramInfo, _Mapping]] = ...) -> None: ...

class GetProgramInfoRequest(_message.Message):
    __slots__ = ("handle", "name")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    handle: str
    name: str
    def __init__(self, handle: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class GetProgramInfoResponse(_message.Message):
    __slots__ = ("program", "reads", "stores", "deletes", "calls")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    STORES_FIELD_NUMBER: _ClassVar[int]
    DELETES_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    program: ProgramInfo
    reads: _containers.RepeatedScalarFieldContainer[str]
    stores: _containers.RepeatedScalarFieldContainer[str]
    deletes: _containers.RepeatedScalarFieldContainer[str]
    calls: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, program: _Optional[_Union[ProgramInfo, _Mapping]] = ..., reads: _Optional[_Iterable[str]] = ..., stores: _Optional[_Iterable[str]] = ..., deletes: _Optional[_Iterable[str]] = ..., calls: _Optional[_Iterable[str]] = ...) -> None: ...

class ListProgramsRequest(_message.Message):
    __slots__ = ("handle", "prefix", "page_size", "page_token")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    handle: str
    prefix: str
    page_size: int
    page_token: str
    def __init__(self, handle: _Optional[str] = ..., prefix: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListProgramsResponse(_message.Message):
    __slots__ = ("programs", "next_page_token")
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    programs: _containers.RepeatedCompositeFieldContainer[ProgramInfo]
    next_page_token: str
    def __init__(self, programs: _Optional[_Iterable[_Union[ProgramInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class CallProgramRequest(_message.Message):
    __slots__ = ("handle", "name", "arguments", "store", "encoding", "check_only", "preconditions", "request_id", "release", "explain", "forget_request_ids")
    class ArgumentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _program_pb2.Operand
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_program_pb2.Operand, _Mapping]] = ...) -> None: ...
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    CHECK_ONLY_FIELD_NUMBER: _ClassVar[int]
    PRECONDITIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    FORGET_REQUEST_IDS_FIELD_NUMBER: _ClassVar[int]
    handle: str
    name: str
    arguments: _containers.MessageMap[str, _program_pb2.Operand]
    store: _containers.RepeatedCompositeFieldContainer[_program_pb2.Store]
    encoding: Encoding
    check_only: bool
    preconditions: _containers.RepeatedCompositeFieldContainer[Precondition]
    request_id: str
    release: _containers.RepeatedScalarFieldContainer[str]
    explain: bool
    forget_request_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, handle: _Optional[str] = ..., name: _Optional[str] = ..., arguments: _Optional[_Mapping[str, _program_pb2.Operand]] = ..., store: _Optional[_Iterable[_Union[_program_pb2.Store, _Mapping]]] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., check_only: bool = ..., preconditions: _Optional[_Iterable[_Union[Precondition, _Mapping]]] = ..., request_id: _Optional[str] = ..., release: _Optional[_Iterable[str]] = ..., explain: bool = ..., forget_request_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class CallProgramResponse(_message.Message):
    __slots__ = ("response",)
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    response: ExecuteResponse
    def __init__(self, response: _Optional[_Union[ExecuteResponse, _Mapping]] = ...) -> None: ...

class DeleteProgramRequest(_message.Message):
    __slots__ = ("handle", "name")
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    handle: str
    name: str
    def __init__(self, handle: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class DeleteProgramResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DumpSessionRequest(_message.Message):
    __slots__ = ("name", "tenant", "hand_over")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    HAND_OVER_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    hand_over: bool
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., hand_over: bool = ...) -> None: ...

class DumpSessionResponse(_message.Message):
    __slots__ = ("session", "data", "estimated_bytes", "ticket")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_BYTES_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    session: SessionInfo
    data: bytes
    estimated_bytes: int
    ticket: str
    def __init__(self, session: _Optional[_Union[SessionInfo, _Mapping]] = ..., data: _Optional[bytes] = ..., estimated_bytes: _Optional[int] = ..., ticket: _Optional[str] = ...) -> None: ...

class RestoreHeader(_message.Message):
    __slots__ = ("name", "tenant", "durable", "ticket", "replace")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    DURABLE_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    durable: bool
    ticket: str
    replace: bool
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ..., durable: bool = ..., ticket: _Optional[str] = ..., replace: bool = ...) -> None: ...

class RestoreSessionRequest(_message.Message):
    __slots__ = ("header", "data")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    header: RestoreHeader
    data: bytes
    def __init__(self, header: _Optional[_Union[RestoreHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class RestoreSessionResponse(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: SessionInfo
    def __init__(self, session: _Optional[_Union[SessionInfo, _Mapping]] = ...) -> None: ...

class ListServersRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListServersResponse(_message.Message):
    __slots__ = ("servers",)
    SERVERS_FIELD_NUMBER: _ClassVar[int]
    servers: _containers.RepeatedCompositeFieldContainer[ServerAddress]
    def __init__(self, servers: _Optional[_Iterable[_Union[ServerAddress, _Mapping]]] = ...) -> None: ...

class ServerAddress(_message.Message):
    __slots__ = ("server", "address")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    server: str
    address: str
    def __init__(self, server: _Optional[str] = ..., address: _Optional[str] = ...) -> None: ...

class SettleSessionRequest(_message.Message):
    __slots__ = ("name", "tenant")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    name: str
    tenant: str
    def __init__(self, name: _Optional[str] = ..., tenant: _Optional[str] = ...) -> None: ...

class SettleSessionResponse(_message.Message):
    __slots__ = ("owner",)
    OWNER_FIELD_NUMBER: _ClassVar[int]
    owner: ServerAddress
    def __init__(self, owner: _Optional[_Union[ServerAddress, _Mapping]] = ...) -> None: ...

class ReleaseServerRequest(_message.Message):
    __slots__ = ("server",)
    SERVER_FIELD_NUMBER: _ClassVar[int]
    server: str
    def __init__(self, server: _Optional[str] = ...) -> None: ...

class ReleaseServerResponse(_message.Message):
    __slots__ = ("released_count",)
    RELEASED_COUNT_FIELD_NUMBER: _ClassVar[int]
    released_count: int
    def __init__(self, released_count: _Optional[int] = ...) -> None: ...
