from tensord.v1 import ops_pb2 as _ops_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Table(_message.Message):
    __slots__ = ("function", "name", "columns", "column", "where", "parameters", "k", "metric", "limit", "fill", "fetch", "all_columns")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Table.Function]
        FUNCTION_UPSERT: _ClassVar[Table.Function]
        FUNCTION_DELETE_ROWS: _ClassVar[Table.Function]
        FUNCTION_GET_ROWS: _ClassVar[Table.Function]
        FUNCTION_COUNT_ROWS: _ClassVar[Table.Function]
        FUNCTION_SCAN_ROWS: _ClassVar[Table.Function]
        FUNCTION_SEARCH: _ClassVar[Table.Function]
        FUNCTION_SET_COLUMN: _ClassVar[Table.Function]
        FUNCTION_DROP_COLUMN: _ClassVar[Table.Function]
        FUNCTION_DROP_TABLE: _ClassVar[Table.Function]
    FUNCTION_UNSPECIFIED: Table.Function
    FUNCTION_UPSERT: Table.Function
    FUNCTION_DELETE_ROWS: Table.Function
    FUNCTION_GET_ROWS: Table.Function
    FUNCTION_COUNT_ROWS: Table.Function
    FUNCTION_SCAN_ROWS: Table.Function
    FUNCTION_SEARCH: Table.Function
    FUNCTION_SET_COLUMN: Table.Function
    FUNCTION_DROP_COLUMN: Table.Function
    FUNCTION_DROP_TABLE: Table.Function
    class Metric(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        METRIC_UNSPECIFIED: _ClassVar[Table.Metric]
        METRIC_DOT: _ClassVar[Table.Metric]
        METRIC_COSINE: _ClassVar[Table.Metric]
        METRIC_L2: _ClassVar[Table.Metric]
    METRIC_UNSPECIFIED: Table.Metric
    METRIC_DOT: Table.Metric
    METRIC_COSINE: Table.Metric
    METRIC_L2: Table.Metric
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    FETCH_FIELD_NUMBER: _ClassVar[int]
    ALL_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    function: Table.Function
    name: str
    columns: _containers.RepeatedScalarFieldContainer[str]
    column: str
    where: str
    parameters: _containers.RepeatedScalarFieldContainer[str]
    k: _ops_pb2.Integer
    metric: Table.Metric
    limit: _ops_pb2.Integer
    fill: bool
    fetch: bool
    all_columns: bool
    def __init__(self, function: _Optional[_Union[Table.Function, str]] = ..., name: _Optional[str] = ..., columns: _Optional[_Iterable[str]] = ..., column: _Optional[str] = ..., where: _Optional[str] = ..., parameters: _Optional[_Iterable[str]] = ..., k: _Optional[_Union[_ops_pb2.Integer, _Mapping]] = ..., metric: _Optional[_Union[Table.Metric, str]] = ..., limit: _Optional[_Union[_ops_pb2.Integer, _Mapping]] = ..., fill: bool = ..., fetch: bool = ..., all_columns: bool = ...) -> None: ...
