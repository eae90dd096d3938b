from tensord.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Integer(_message.Message):
    __slots__ = ("value", "local")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    value: int
    local: str
    def __init__(self, value: _Optional[int] = ..., local: _Optional[str] = ...) -> None: ...

class Axes(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, values: _Optional[_Iterable[int]] = ...) -> None: ...

class Fill(_message.Message):
    __slots__ = ("how", "dtype", "shape", "fill_value")
    class How(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        HOW_UNSPECIFIED: _ClassVar[Fill.How]
        HOW_ZEROS: _ClassVar[Fill.How]
        HOW_ONES: _ClassVar[Fill.How]
        HOW_FULL: _ClassVar[Fill.How]
        HOW_IOTA: _ClassVar[Fill.How]
        HOW_LOWEST: _ClassVar[Fill.How]
        HOW_HIGHEST: _ClassVar[Fill.How]
        HOW_SMALLEST_NORMAL: _ClassVar[Fill.How]
    HOW_UNSPECIFIED: Fill.How
    HOW_ZEROS: Fill.How
    HOW_ONES: Fill.How
    HOW_FULL: Fill.How
    HOW_IOTA: Fill.How
    HOW_LOWEST: Fill.How
    HOW_HIGHEST: Fill.How
    HOW_SMALLEST_NORMAL: Fill.How
    HOW_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    FILL_VALUE_FIELD_NUMBER: _ClassVar[int]
    how: Fill.How
    dtype: _tensor_pb2.Dtype
    shape: _containers.RepeatedCompositeFieldContainer[Integer]
    fill_value: _tensor_pb2.Scalar
    def __init__(self, how: _Optional[_Union[Fill.How, str]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ..., fill_value: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ...) -> None: ...

class Arange(_message.Message):
    __slots__ = ("dtype",)
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class Linspace(_message.Message):
    __slots__ = ("num", "endpoint", "dtype")
    NUM_FIELD_NUMBER: _ClassVar[int]
    ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    num: Integer
    endpoint: bool
    dtype: _tensor_pb2.Dtype
    def __init__(self, num: _Optional[_Union[Integer, _Mapping]] = ..., endpoint: bool = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class Eye(_message.Message):
    __slots__ = ("n_rows", "n_cols", "k", "dtype")
    N_ROWS_FIELD_NUMBER: _ClassVar[int]
    N_COLS_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    n_rows: Integer
    n_cols: Integer
    k: Integer
    dtype: _tensor_pb2.Dtype
    def __init__(self, n_rows: _Optional[_Union[Integer, _Mapping]] = ..., n_cols: _Optional[_Union[Integer, _Mapping]] = ..., k: _Optional[_Union[Integer, _Mapping]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class Random(_message.Message):
    __slots__ = ("distribution", "dtype", "shape", "seed", "low", "high")
    class Distribution(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        DISTRIBUTION_UNSPECIFIED: _ClassVar[Random.Distribution]
        DISTRIBUTION_UNIFORM: _ClassVar[Random.Distribution]
        DISTRIBUTION_NORMAL: _ClassVar[Random.Distribution]
        DISTRIBUTION_INTEGERS: _ClassVar[Random.Distribution]
    DISTRIBUTION_UNSPECIFIED: Random.Distribution
    DISTRIBUTION_UNIFORM: Random.Distribution
    DISTRIBUTION_NORMAL: Random.Distribution
    DISTRIBUTION_INTEGERS: Random.Distribution
    DISTRIBUTION_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    distribution: Random.Distribution
    dtype: _tensor_pb2.Dtype
    shape: _containers.RepeatedCompositeFieldContainer[Integer]
    seed: Integer
    low: Integer
    high: Integer
    def __init__(self, distribution: _Optional[_Union[Random.Distribution, str]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ..., seed: _Optional[_Union[Integer, _Mapping]] = ..., low: _Optional[_Union[Integer, _Mapping]] = ..., high: _Optional[_Union[Integer, _Mapping]] = ...) -> None: ...

class Meshgrid(_message.Message):
    __slots__ = ("indexing",)
    class Indexing(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        INDEXING_UNSPECIFIED: _ClassVar[Meshgrid.Indexing]
        INDEXING_XY: _ClassVar[Meshgrid.Indexing]
        INDEXING_IJ: _ClassVar[Meshgrid.Indexing]
    INDEXING_UNSPECIFIED: Meshgrid.Indexing
    INDEXING_XY: Meshgrid.Indexing
    INDEXING_IJ: Meshgrid.Indexing
    INDEXING_FIELD_NUMBER: _ClassVar[int]
    indexing: Meshgrid.Indexing
    def __init__(self, indexing: _Optional[_Union[Meshgrid.Indexing, str]] = ...) -> None: ...

class Reshape(_message.Message):
    __slots__ = ("shape",)
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedCompositeFieldContainer[Integer]
    def __init__(self, shape: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ...) -> None: ...

class Permute(_message.Message):
    __slots__ = ("axes",)
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[_Iterable[int]] = ...) -> None: ...

class MoveAxis(_message.Message):
    __slots__ = ("source", "destination")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    source: _containers.RepeatedScalarFieldContainer[int]
    destination: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, source: _Optional[_Iterable[int]] = ..., destination: _Optional[_Iterable[int]] = ...) -> None: ...

class Broadcast(_message.Message):
    __slots__ = ("shape",)
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedCompositeFieldContainer[Integer]
    def __init__(self, shape: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ...) -> None: ...

class OverAxes(_message.Message):
    __slots__ = ("axis",)
    AXIS_FIELD_NUMBER: _ClassVar[int]
    axis: Axes
    def __init__(self, axis: _Optional[_Union[Axes, _Mapping]] = ...) -> None: ...

class AlongAxis(_message.Message):
    __slots__ = ("axis",)
    AXIS_FIELD_NUMBER: _ClassVar[int]
    axis: int
    def __init__(self, axis: _Optional[int] = ...) -> None: ...

class NoParameters(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Concat(_message.Message):
    __slots__ = ("axis", "flatten")
    AXIS_FIELD_NUMBER: _ClassVar[int]
    FLATTEN_FIELD_NUMBER: _ClassVar[int]
    axis: int
    flatten: bool
    def __init__(self, axis: _Optional[int] = ..., flatten: bool = ...) -> None: ...

class Roll(_message.Message):
    __slots__ = ("shift", "axis")
    SHIFT_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    shift: _containers.RepeatedCompositeFieldContainer[Integer]
    axis: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shift: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ..., axis: _Optional[_Iterable[int]] = ...) -> None: ...

class Tile(_message.Message):
    __slots__ = ("repetitions",)
    REPETITIONS_FIELD_NUMBER: _ClassVar[int]
    repetitions: _containers.RepeatedCompositeFieldContainer[Integer]
    def __init__(self, repetitions: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ...) -> None: ...

class Pad(_message.Message):
    __slots__ = ("pad_width", "mode", "constant_values")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[Pad.Mode]
        MODE_CONSTANT: _ClassVar[Pad.Mode]
        MODE_EDGE: _ClassVar[Pad.Mode]
        MODE_REFLECT: _ClassVar[Pad.Mode]
        MODE_SYMMETRIC: _ClassVar[Pad.Mode]
        MODE_WRAP: _ClassVar[Pad.Mode]
    MODE_UNSPECIFIED: Pad.Mode
    MODE_CONSTANT: Pad.Mode
    MODE_EDGE: Pad.Mode
    MODE_REFLECT: Pad.Mode
    MODE_SYMMETRIC: Pad.Mode
    MODE_WRAP: Pad.Mode
    PAD_WIDTH_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    CONSTANT_VALUES_FIELD_NUMBER: _ClassVar[int]
    pad_width: _containers.RepeatedCompositeFieldContainer[Integer]
    mode: Pad.Mode
    constant_values: _tensor_pb2.Scalar
    def __init__(self, pad_width: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ..., mode: _Optional[_Union[Pad.Mode, str]] = ..., constant_values: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ...) -> None: ...

class Triangle(_message.Message):
    __slots__ = ("k",)
    K_FIELD_NUMBER: _ClassVar[int]
    k: Integer
    def __init__(self, k: _Optional[_Union[Integer, _Mapping]] = ...) -> None: ...

class Diagonal(_message.Message):
    __slots__ = ("offset",)
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    offset: Integer
    def __init__(self, offset: _Optional[_Union[Integer, _Mapping]] = ...) -> None: ...

class Slice(_message.Message):
    __slots__ = ("start", "stop", "step")
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    start: Integer
    stop: Integer
    step: Integer
    def __init__(self, start: _Optional[_Union[Integer, _Mapping]] = ..., stop: _Optional[_Union[Integer, _Mapping]] = ..., step: _Optional[_Union[Integer, _Mapping]] = ...) -> None: ...

class Subscript(_message.Message):
    __slots__ = ("at", "slice", "new_axis", "ellipsis", "tensor")
    AT_FIELD_NUMBER: _ClassVar[int]
    SLICE_FIELD_NUMBER: _ClassVar[int]
    NEW_AXIS_FIELD_NUMBER: _ClassVar[int]
    ELLIPSIS_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    at: Integer
    slice: Slice
    new_axis: NoParameters
    ellipsis: NoParameters
    tensor: NoParameters
    def __init__(self, at: _Optional[_Union[Integer, _Mapping]] = ..., slice: _Optional[_Union[Slice, _Mapping]] = ..., new_axis: _Optional[_Union[NoParameters, _Mapping]] = ..., ellipsis: _Optional[_Union[NoParameters, _Mapping]] = ..., tensor: _Optional[_Union[NoParameters, _Mapping]] = ...) -> None: ...

class Index(_message.Message):
    __slots__ = ("subscripts",)
    SUBSCRIPTS_FIELD_NUMBER: _ClassVar[int]
    subscripts: _containers.RepeatedCompositeFieldContainer[Subscript]
    def __init__(self, subscripts: _Optional[_Iterable[_Union[Subscript, _Mapping]]] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("subscripts", "through")
    SUBSCRIPTS_FIELD_NUMBER: _ClassVar[int]
    THROUGH_FIELD_NUMBER: _ClassVar[int]
    subscripts: _containers.RepeatedCompositeFieldContainer[Subscript]
    through: _containers.RepeatedCompositeFieldContainer[View]
    def __init__(self, subscripts: _Optional[_Iterable[_Union[Subscript, _Mapping]]] = ..., through: _Optional[_Iterable[_Union[View, _Mapping]]] = ...) -> None: ...

class View(_message.Message):
    __slots__ = ("index", "reshape", "permute", "move_axis", "matrix_transpose", "flip", "squeeze", "expand", "diagonal")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    RESHAPE_FIELD_NUMBER: _ClassVar[int]
    PERMUTE_FIELD_NUMBER: _ClassVar[int]
    MOVE_AXIS_FIELD_NUMBER: _ClassVar[int]
    MATRIX_TRANSPOSE_FIELD_NUMBER: _ClassVar[int]
    FLIP_FIELD_NUMBER: _ClassVar[int]
    SQUEEZE_FIELD_NUMBER: _ClassVar[int]
    EXPAND_FIELD_NUMBER: _ClassVar[int]
    DIAGONAL_FIELD_NUMBER: _ClassVar[int]
    index: Index
    reshape: Reshape
    permute: Permute
    move_axis: MoveAxis
    matrix_transpose: NoParameters
    flip: OverAxes
    squeeze: OverAxes
    expand: OverAxes
    diagonal: Diagonal
    def __init__(self, index: _Optional[_Union[Index, _Mapping]] = ..., reshape: _Optional[_Union[Reshape, _Mapping]] = ..., permute: _Optional[_Union[Permute, _Mapping]] = ..., move_axis: _Optional[_Union[MoveAxis, _Mapping]] = ..., matrix_transpose: _Optional[_Union[NoParameters, _Mapping]] = ..., flip: _Optional[_Union[OverAxes, _Mapping]] = ..., squeeze: _Optional[_Union[OverAxes, _Mapping]] = ..., expand: _Optional[_Union[OverAxes, _Mapping]] = ..., diagonal: _Optional[_Union[Diagonal, _Mapping]] = ...) -> None: ...

class Cast(_message.Message):
    __slots__ = ("dtype",)
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class Elementwise(_message.Message):
    __slots__ = ("function",)
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Elementwise.Function]
        FUNCTION_ADD: _ClassVar[Elementwise.Function]
        FUNCTION_SUBTRACT: _ClassVar[Elementwise.Function]
        FUNCTION_MULTIPLY: _ClassVar[Elementwise.Function]
        FUNCTION_DIVIDE: _ClassVar[Elementwise.Function]
        FUNCTION_FLOOR_DIVIDE: _ClassVar[Elementwise.Function]
        FUNCTION_REMAINDER: _ClassVar[Elementwise.Function]
        FUNCTION_POW: _ClassVar[Elementwise.Function]
        FUNCTION_NEGATIVE: _ClassVar[Elementwise.Function]
        FUNCTION_POSITIVE: _ClassVar[Elementwise.Function]
        FUNCTION_ABS: _ClassVar[Elementwise.Function]
        FUNCTION_SIGN: _ClassVar[Elementwise.Function]
        FUNCTION_SQUARE: _ClassVar[Elementwise.Function]
        FUNCTION_SQRT: _ClassVar[Elementwise.Function]
        FUNCTION_RECIPROCAL: _ClassVar[Elementwise.Function]
        FUNCTION_MINIMUM: _ClassVar[Elementwise.Function]
        FUNCTION_MAXIMUM: _ClassVar[Elementwise.Function]
        FUNCTION_CLIP: _ClassVar[Elementwise.Function]
        FUNCTION_WHERE: _ClassVar[Elementwise.Function]
        FUNCTION_EQUAL: _ClassVar[Elementwise.Function]
        FUNCTION_NOT_EQUAL: _ClassVar[Elementwise.Function]
        FUNCTION_LESS: _ClassVar[Elementwise.Function]
        FUNCTION_LESS_EQUAL: _ClassVar[Elementwise.Function]
        FUNCTION_GREATER: _ClassVar[Elementwise.Function]
        FUNCTION_GREATER_EQUAL: _ClassVar[Elementwise.Function]
        FUNCTION_LOGICAL_AND: _ClassVar[Elementwise.Function]
        FUNCTION_LOGICAL_OR: _ClassVar[Elementwise.Function]
        FUNCTION_LOGICAL_XOR: _ClassVar[Elementwise.Function]
        FUNCTION_LOGICAL_NOT: _ClassVar[Elementwise.Function]
        FUNCTION_BITWISE_AND: _ClassVar[Elementwise.Function]
        FUNCTION_BITWISE_OR: _ClassVar[Elementwise.Function]
        FUNCTION_BITWISE_XOR: _ClassVar[Elementwise.Function]
        FUNCTION_BITWISE_INVERT: _ClassVar[Elementwise.Function]
        FUNCTION_BITWISE_LEFT_SHIFT: _ClassVar[Elementwise.Function]
        FUNCTION_BITWISE_RIGHT_SHIFT: _ClassVar[Elementwise.Function]
        FUNCTION_CEIL: _ClassVar[Elementwise.Function]
        FUNCTION_FLOOR: _ClassVar[Elementwise.Function]
        FUNCTION_TRUNC: _ClassVar[Elementwise.Function]
        FUNCTION_ROUND: _ClassVar[Elementwise.Function]
        FUNCTION_ISFINITE: _ClassVar[Elementwise.Function]
        FUNCTION_ISINF: _ClassVar[Elementwise.Function]
        FUNCTION_ISNAN: _ClassVar[Elementwise.Function]
        FUNCTION_SIGNBIT: _ClassVar[Elementwise.Function]
        FUNCTION_COPYSIGN: _ClassVar[Elementwise.Function]
        FUNCTION_NEXTAFTER: _ClassVar[Elementwise.Function]
        FUNCTION_EXP: _ClassVar[Elementwise.Function]
        FUNCTION_EXPM1: _ClassVar[Elementwise.Function]
        FUNCTION_LOG: _ClassVar[Elementwise.Function]
        FUNCTION_LOG1P: _ClassVar[Elementwise.Function]
        FUNCTION_LOG2: _ClassVar[Elementwise.Function]
        FUNCTION_LOG10: _ClassVar[Elementwise.Function]
        FUNCTION_LOGADDEXP: _ClassVar[Elementwise.Function]
        FUNCTION_SIN: _ClassVar[Elementwise.Function]
        FUNCTION_COS: _ClassVar[Elementwise.Function]
        FUNCTION_TAN: _ClassVar[Elementwise.Function]
        FUNCTION_ASIN: _ClassVar[Elementwise.Function]
        FUNCTION_ACOS: _ClassVar[Elementwise.Function]
        FUNCTION_ATAN: _ClassVar[Elementwise.Function]
        FUNCTION_ATAN2: _ClassVar[Elementwise.Function]
        FUNCTION_HYPOT: _ClassVar[Elementwise.Function]
        FUNCTION_SINH: _ClassVar[Elementwise.Function]
        FUNCTION_COSH: _ClassVar[Elementwise.Function]
        FUNCTION_TANH: _ClassVar[Elementwise.Function]
        FUNCTION_ASINH: _ClassVar[Elementwise.Function]
        FUNCTION_ACOSH: _ClassVar[Elementwise.Function]
        FUNCTION_ATANH: _ClassVar[Elementwise.Function]
        FUNCTION_ERF: _ClassVar[Elementwise.Function]
        FUNCTION_REAL: _ClassVar[Elementwise.Function]
        FUNCTION_IMAG: _ClassVar[Elementwise.Function]
        FUNCTION_CONJ: _ClassVar[Elementwise.Function]
    FUNCTION_UNSPECIFIED: Elementwise.Function
    FUNCTION_ADD: Elementwise.Function
    FUNCTION_SUBTRACT: Elementwise.Function
    FUNCTION_MULTIPLY: Elementwise.Function
    FUNCTION_DIVIDE: Elementwise.Function
    FUNCTION_FLOOR_DIVIDE: Elementwise.Function
    FUNCTION_REMAINDER: Elementwise.Function
    FUNCTION_POW: Elementwise.Function
    FUNCTION_NEGATIVE: Elementwise.Function
    FUNCTION_POSITIVE: Elementwise.Function
    FUNCTION_ABS: Elementwise.Function
    FUNCTION_SIGN: Elementwise.Function
    FUNCTION_SQUARE: Elementwise.Function
    FUNCTION_SQRT: Elementwise.Function
    FUNCTION_RECIPROCAL: Elementwise.Function
    FUNCTION_MINIMUM: Elementwise.Function
    FUNCTION_MAXIMUM: Elementwise.Function
    FUNCTION_CLIP: Elementwise.Function
    FUNCTION_WHERE: Elementwise.Function
    FUNCTION_EQUAL: Elementwise.Function
    FUNCTION_NOT_EQUAL: Elementwise.Function
    FUNCTION_LESS: Elementwise.Function
    FUNCTION_LESS_EQUAL: Elementwise.Function
    FUNCTION_GREATER: Elementwise.Function
    FUNCTION_GREATER_EQUAL: Elementwise.Function
    FUNCTION_LOGICAL_AND: Elementwise.Function
    FUNCTION_LOGICAL_OR: Elementwise.Function
    FUNCTION_LOGICAL_XOR: Elementwise.Function
    FUNCTION_LOGICAL_NOT: Elementwise.Function
    FUNCTION_BITWISE_AND: Elementwise.Function
    FUNCTION_BITWISE_OR: Elementwise.Function
    FUNCTION_BITWISE_XOR: Elementwise.Function
    FUNCTION_BITWISE_INVERT: Elementwise.Function
    FUNCTION_BITWISE_LEFT_SHIFT: Elementwise.Function
    FUNCTION_BITWISE_RIGHT_SHIFT: Elementwise.Function
    FUNCTION_CEIL: Elementwise.Function
    FUNCTION_FLOOR: Elementwise.Function
    FUNCTION_TRUNC: Elementwise.Function
    FUNCTION_ROUND: Elementwise.Function
    FUNCTION_ISFINITE: Elementwise.Function
    FUNCTION_ISINF: Elementwise.Function
    FUNCTION_ISNAN: Elementwise.Function
    FUNCTION_SIGNBIT: Elementwise.Function
    FUNCTION_COPYSIGN: Elementwise.Function
    FUNCTION_NEXTAFTER: Elementwise.Function
    FUNCTION_EXP: Elementwise.Function
    FUNCTION_EXPM1: Elementwise.Function
    FUNCTION_LOG: Elementwise.Function
    FUNCTION_LOG1P: Elementwise.Function
    FUNCTION_LOG2: Elementwise.Function
    FUNCTION_LOG10: Elementwise.Function
    FUNCTION_LOGADDEXP: Elementwise.Function
    FUNCTION_SIN: Elementwise.Function
    FUNCTION_COS: Elementwise.Function
    FUNCTION_TAN: Elementwise.Function
    FUNCTION_ASIN: Elementwise.Function
    FUNCTION_ACOS: Elementwise.Function
    FUNCTION_ATAN: Elementwise.Function
    FUNCTION_ATAN2: Elementwise.Function
    FUNCTION_HYPOT: Elementwise.Function
    FUNCTION_SINH: Elementwise.Function
    FUNCTION_COSH: Elementwise.Function
    FUNCTION_TANH: Elementwise.Function
    FUNCTION_ASINH: Elementwise.Function
    FUNCTION_ACOSH: Elementwise.Function
    FUNCTION_ATANH: Elementwise.Function
    FUNCTION_ERF: Elementwise.Function
    FUNCTION_REAL: Elementwise.Function
    FUNCTION_IMAG: Elementwise.Function
    FUNCTION_CONJ: Elementwise.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    function: Elementwise.Function
    def __init__(self, function: _Optional[_Union[Elementwise.Function, str]] = ...) -> None: ...

class Tolerance(_message.Message):
    __slots__ = ("rtol", "atol", "equal_nan")
    RTOL_FIELD_NUMBER: _ClassVar[int]
    ATOL_FIELD_NUMBER: _ClassVar[int]
    EQUAL_NAN_FIELD_NUMBER: _ClassVar[int]
    rtol: float
    atol: float
    equal_nan: bool
    def __init__(self, rtol: _Optional[float] = ..., atol: _Optional[float] = ..., equal_nan: bool = ...) -> None: ...

class NanToNum(_message.Message):
    __slots__ = ("nan", "posinf", "neginf")
    NAN_FIELD_NUMBER: _ClassVar[int]
    POSINF_FIELD_NUMBER: _ClassVar[int]
    NEGINF_FIELD_NUMBER: _ClassVar[int]
    nan: float
    posinf: float
    neginf: float
    def __init__(self, nan: _Optional[float] = ..., posinf: _Optional[float] = ..., neginf: _Optional[float] = ...) -> None: ...

class Reduce(_message.Message):
    __slots__ = ("function", "axis", "keepdims", "dtype", "correction")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Reduce.Function]
        FUNCTION_SUM: _ClassVar[Reduce.Function]
        FUNCTION_PROD: _ClassVar[Reduce.Function]
        FUNCTION_MEAN: _ClassVar[Reduce.Function]
        FUNCTION_VAR: _ClassVar[Reduce.Function]
        FUNCTION_STD: _ClassVar[Reduce.Function]
        FUNCTION_MIN: _ClassVar[Reduce.Function]
        FUNCTION_MAX: _ClassVar[Reduce.Function]
        FUNCTION_ALL: _ClassVar[Reduce.Function]
        FUNCTION_ANY: _ClassVar[Reduce.Function]
        FUNCTION_COUNT_NONZERO: _ClassVar[Reduce.Function]
        FUNCTION_ARGMIN: _ClassVar[Reduce.Function]
        FUNCTION_ARGMAX: _ClassVar[Reduce.Function]
        FUNCTION_LOGSUMEXP: _ClassVar[Reduce.Function]
    FUNCTION_UNSPECIFIED: Reduce.Function
    FUNCTION_SUM: Reduce.Function
    FUNCTION_PROD: Reduce.Function
    FUNCTION_MEAN: Reduce.Function
    FUNCTION_VAR: Reduce.Function
    FUNCTION_STD: Reduce.Function
    FUNCTION_MIN: Reduce.Function
    FUNCTION_MAX: Reduce.Function
    FUNCTION_ALL: Reduce.Function
    FUNCTION_ANY: Reduce.Function
    FUNCTION_COUNT_NONZERO: Reduce.Function
    FUNCTION_ARGMIN: Reduce.Function
    FUNCTION_ARGMAX: Reduce.Function
    FUNCTION_LOGSUMEXP: Reduce.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    KEEPDIMS_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    CORRECTION_FIELD_NUMBER: _ClassVar[int]
    function: Reduce.Function
    axis: Axes
    keepdims: bool
    dtype: _tensor_pb2.Dtype
    correction: float
    def __init__(self, function: _Optional[_Union[Reduce.Function, str]] = ..., axis: _Optional[_Union[Axes, _Mapping]] = ..., keepdims: bool = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., correction: _Optional[float] = ...) -> None: ...

class Scan(_message.Message):
    __slots__ = ("function", "axis", "dtype", "include_initial")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Scan.Function]
        FUNCTION_CUMULATIVE_SUM: _ClassVar[Scan.Function]
        FUNCTION_CUMULATIVE_PROD: _ClassVar[Scan.Function]
        FUNCTION_CUMULATIVE_MIN: _ClassVar[Scan.Function]
        FUNCTION_CUMULATIVE_MAX: _ClassVar[Scan.Function]
    FUNCTION_UNSPECIFIED: Scan.Function
    FUNCTION_CUMULATIVE_SUM: Scan.Function
    FUNCTION_CUMULATIVE_PROD: Scan.Function
    FUNCTION_CUMULATIVE_MIN: Scan.Function
    FUNCTION_CUMULATIVE_MAX: Scan.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_INITIAL_FIELD_NUMBER: _ClassVar[int]
    function: Scan.Function
    axis: int
    dtype: _tensor_pb2.Dtype
    include_initial: bool
    def __init__(self, function: _Optional[_Union[Scan.Function, str]] = ..., axis: _Optional[int] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., include_initial: bool = ...) -> None: ...

class Diff(_message.Message):
    __slots__ = ("axis", "n")
    AXIS_FIELD_NUMBER: _ClassVar[int]
    N_FIELD_NUMBER: _ClassVar[int]
    axis: int
    n: Integer
    def __init__(self, axis: _Optional[int] = ..., n: _Optional[_Union[Integer, _Mapping]] = ...) -> None: ...

class Sort(_message.Message):
    __slots__ = ("axis", "descending")
    AXIS_FIELD_NUMBER: _ClassVar[int]
    DESCENDING_FIELD_NUMBER: _ClassVar[int]
    axis: int
    descending: bool
    def __init__(self, axis: _Optional[int] = ..., descending: bool = ...) -> None: ...

class TopK(_message.Message):
    __slots__ = ("k", "axis", "mode")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[TopK.Mode]
        MODE_LARGEST: _ClassVar[TopK.Mode]
        MODE_SMALLEST: _ClassVar[TopK.Mode]
    MODE_UNSPECIFIED: TopK.Mode
    MODE_LARGEST: TopK.Mode
    MODE_SMALLEST: TopK.Mode
    K_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    k: Integer
    axis: int
    mode: TopK.Mode
    def __init__(self, k: _Optional[_Union[Integer, _Mapping]] = ..., axis: _Optional[int] = ..., mode: _Optional[_Union[TopK.Mode, str]] = ...) -> None: ...

class Partition(_message.Message):
    __slots__ = ("kth", "axis")
    KTH_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    kth: _containers.RepeatedCompositeFieldContainer[Integer]
    axis: int
    def __init__(self, kth: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ..., axis: _Optional[int] = ...) -> None: ...

class BinCount(_message.Message):
    __slots__ = ("minlength",)
    MINLENGTH_FIELD_NUMBER: _ClassVar[int]
    minlength: Integer
    def __init__(self, minlength: _Optional[_Union[Integer, _Mapping]] = ...) -> None: ...

class SearchSorted(_message.Message):
    __slots__ = ("side",)
    class Side(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SIDE_UNSPECIFIED: _ClassVar[SearchSorted.Side]
        SIDE_LEFT: _ClassVar[SearchSorted.Side]
        SIDE_RIGHT: _ClassVar[SearchSorted.Side]
    SIDE_UNSPECIFIED: SearchSorted.Side
    SIDE_LEFT: SearchSorted.Side
    SIDE_RIGHT: SearchSorted.Side
    SIDE_FIELD_NUMBER: _ClassVar[int]
    side: SearchSorted.Side
    def __init__(self, side: _Optional[_Union[SearchSorted.Side, str]] = ...) -> None: ...

class Unique(_message.Message):
    __slots__ = ("function",)
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Unique.Function]
        FUNCTION_UNIQUE_VALUES: _ClassVar[Unique.Function]
        FUNCTION_UNIQUE_COUNTS: _ClassVar[Unique.Function]
        FUNCTION_UNIQUE_INVERSE: _ClassVar[Unique.Function]
        FUNCTION_UNIQUE_ALL: _ClassVar[Unique.Function]
    FUNCTION_UNSPECIFIED: Unique.Function
    FUNCTION_UNIQUE_VALUES: Unique.Function
    FUNCTION_UNIQUE_COUNTS: Unique.Function
    FUNCTION_UNIQUE_INVERSE: Unique.Function
    FUNCTION_UNIQUE_ALL: Unique.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    function: Unique.Function
    def __init__(self, function: _Optional[_Union[Unique.Function, str]] = ...) -> None: ...

class IsIn(_message.Message):
    __slots__ = ("invert",)
    INVERT_FIELD_NUMBER: _ClassVar[int]
    invert: bool
    def __init__(self, invert: bool = ...) -> None: ...

class Match(_message.Message):
    __slots__ = ("function",)
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Match.Function]
        FUNCTION_STARTSWITH: _ClassVar[Match.Function]
        FUNCTION_ENDSWITH: _ClassVar[Match.Function]
        FUNCTION_CONTAINS: _ClassVar[Match.Function]
    FUNCTION_UNSPECIFIED: Match.Function
    FUNCTION_STARTSWITH: Match.Function
    FUNCTION_ENDSWITH: Match.Function
    FUNCTION_CONTAINS: Match.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    function: Match.Function
    def __init__(self, function: _Optional[_Union[Match.Function, str]] = ...) -> None: ...

class Matmul(_message.Message):
    __slots__ = ("dtype",)
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class Einsum(_message.Message):
    __slots__ = ("subscripts",)
    SUBSCRIPTS_FIELD_NUMBER: _ClassVar[int]
    subscripts: str
    def __init__(self, subscripts: _Optional[str] = ...) -> None: ...

class Tensordot(_message.Message):
    __slots__ = ("axes", "x1_axes", "x2_axes")
    AXES_FIELD_NUMBER: _ClassVar[int]
    X1_AXES_FIELD_NUMBER: _ClassVar[int]
    X2_AXES_FIELD_NUMBER: _ClassVar[int]
    axes: int
    x1_axes: _containers.RepeatedScalarFieldContainer[int]
    x2_axes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[int] = ..., x1_axes: _Optional[_Iterable[int]] = ..., x2_axes: _Optional[_Iterable[int]] = ...) -> None: ...

class Trace(_message.Message):
    __slots__ = ("offset", "dtype")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    offset: Integer
    dtype: _tensor_pb2.Dtype
    def __init__(self, offset: _Optional[_Union[Integer, _Mapping]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class VectorNorm(_message.Message):
    __slots__ = ("axis", "keepdims", "ord")
    AXIS_FIELD_NUMBER: _ClassVar[int]
    KEEPDIMS_FIELD_NUMBER: _ClassVar[int]
    ORD_FIELD_NUMBER: _ClassVar[int]
    axis: Axes
    keepdims: bool
    ord: float
    def __init__(self, axis: _Optional[_Union[Axes, _Mapping]] = ..., keepdims: bool = ..., ord: _Optional[float] = ...) -> None: ...

class MatrixNorm(_message.Message):
    __slots__ = ("ord", "keepdims")
    class Order(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ORDER_UNSPECIFIED: _ClassVar[MatrixNorm.Order]
        ORDER_FRO: _ClassVar[MatrixNorm.Order]
        ORDER_NUC: _ClassVar[MatrixNorm.Order]
        ORDER_1: _ClassVar[MatrixNorm.Order]
        ORDER_MINUS_1: _ClassVar[MatrixNorm.Order]
        ORDER_2: _ClassVar[MatrixNorm.Order]
        ORDER_MINUS_2: _ClassVar[MatrixNorm.Order]
        ORDER_INF: _ClassVar[MatrixNorm.Order]
        ORDER_MINUS_INF: _ClassVar[MatrixNorm.Order]
    ORDER_UNSPECIFIED: MatrixNorm.Order
    ORDER_FRO: MatrixNorm.Order
    ORDER_NUC: MatrixNorm.Order
    ORDER_1: MatrixNorm.Order
    ORDER_MINUS_1: MatrixNorm.Order
    ORDER_2: MatrixNorm.Order
    ORDER_MINUS_2: MatrixNorm.Order
    ORDER_INF: MatrixNorm.Order
    ORDER_MINUS_INF: MatrixNorm.Order
    ORD_FIELD_NUMBER: _ClassVar[int]
    KEEPDIMS_FIELD_NUMBER: _ClassVar[int]
    ord: MatrixNorm.Order
    keepdims: bool
    def __init__(self, ord: _Optional[_Union[MatrixNorm.Order, str]] = ..., keepdims: bool = ...) -> None: ...

class Linalg(_message.Message):
    __slots__ = ("function", "upper", "full_matrices", "mode", "n")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Linalg.Function]
        FUNCTION_CHOLESKY: _ClassVar[Linalg.Function]
        FUNCTION_DET: _ClassVar[Linalg.Function]
        FUNCTION_SLOGDET: _ClassVar[Linalg.Function]
        FUNCTION_EIG: _ClassVar[Linalg.Function]
        FUNCTION_EIGVALS: _ClassVar[Linalg.Function]
        FUNCTION_EIGH: _ClassVar[Linalg.Function]
        FUNCTION_EIGVALSH: _ClassVar[Linalg.Function]
        FUNCTION_INV: _ClassVar[Linalg.Function]
        FUNCTION_PINV: _ClassVar[Linalg.Function]
        FUNCTION_MATRIX_RANK: _ClassVar[Linalg.Function]
        FUNCTION_MATRIX_POWER: _ClassVar[Linalg.Function]
        FUNCTION_QR: _ClassVar[Linalg.Function]
        FUNCTION_SOLVE: _ClassVar[Linalg.Function]
        FUNCTION_SVD: _ClassVar[Linalg.Function]
        FUNCTION_SVDVALS: _ClassVar[Linalg.Function]
    FUNCTION_UNSPECIFIED: Linalg.Function
    FUNCTION_CHOLESKY: Linalg.Function
    FUNCTION_DET: Linalg.Function
    FUNCTION_SLOGDET: Linalg.Function
    FUNCTION_EIG: Linalg.Function
    FUNCTION_EIGVALS: Linalg.Function
    FUNCTION_EIGH: Linalg.Function
    FUNCTION_EIGVALSH: Linalg.Function
    FUNCTION_INV: Linalg.Function
    FUNCTION_PINV: Linalg.Function
    FUNCTION_MATRIX_RANK: Linalg.Function
    FUNCTION_MATRIX_POWER: Linalg.Function
    FUNCTION_QR: Linalg.Function
    FUNCTION_SOLVE: Linalg.Function
    FUNCTION_SVD: Linalg.Function
    FUNCTION_SVDVALS: Linalg.Function
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[Linalg.Mode]
        MODE_REDUCED: _ClassVar[Linalg.Mode]
        MODE_COMPLETE: _ClassVar[Linalg.Mode]
    MODE_UNSPECIFIED: Linalg.Mode
    MODE_REDUCED: Linalg.Mode
    MODE_COMPLETE: Linalg.Mode
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    FULL_MATRICES_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    N_FIELD_NUMBER: _ClassVar[int]
    function: Linalg.Function
    upper: bool
    full_matrices: bool
    mode: Linalg.Mode
    n: Integer
    def __init__(self, function: _Optional[_Union[Linalg.Function, str]] = ..., upper: bool = ..., full_matrices: bool = ..., mode: _Optional[_Union[Linalg.Mode, str]] = ..., n: _Optional[_Union[Integer, _Mapping]] = ...) -> None: ...

class Fft(_message.Message):
    __slots__ = ("function", "n", "axis", "s", "axes", "norm")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Fft.Function]
        FUNCTION_FFT: _ClassVar[Fft.Function]
        FUNCTION_IFFT: _ClassVar[Fft.Function]
        FUNCTION_RFFT: _ClassVar[Fft.Function]
        FUNCTION_IRFFT: _ClassVar[Fft.Function]
        FUNCTION_HFFT: _ClassVar[Fft.Function]
        FUNCTION_IHFFT: _ClassVar[Fft.Function]
        FUNCTION_FFTN: _ClassVar[Fft.Function]
        FUNCTION_IFFTN: _ClassVar[Fft.Function]
        FUNCTION_RFFTN: _ClassVar[Fft.Function]
        FUNCTION_IRFFTN: _ClassVar[Fft.Function]
    FUNCTION_UNSPECIFIED: Fft.Function
    FUNCTION_FFT: Fft.Function
    FUNCTION_IFFT: Fft.Function
    FUNCTION_RFFT: Fft.Function
    FUNCTION_IRFFT: Fft.Function
    FUNCTION_HFFT: Fft.Function
    FUNCTION_IHFFT: Fft.Function
    FUNCTION_FFTN: Fft.Function
    FUNCTION_IFFTN: Fft.Function
    FUNCTION_RFFTN: Fft.Function
    FUNCTION_IRFFTN: Fft.Function
    class Norm(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NORM_UNSPECIFIED: _ClassVar[Fft.Norm]
        NORM_BACKWARD: _ClassVar[Fft.Norm]
        NORM_ORTHO: _ClassVar[Fft.Norm]
        NORM_FORWARD: _ClassVar[Fft.Norm]
    NORM_UNSPECIFIED: Fft.Norm
    NORM_BACKWARD: Fft.Norm
    NORM_ORTHO: Fft.Norm
    NORM_FORWARD: Fft.Norm
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    N_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    S_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    NORM_FIELD_NUMBER: _ClassVar[int]
    function: Fft.Function
    n: Integer
    axis: int
    s: _containers.RepeatedCompositeFieldContainer[Integer]
    axes: Axes
    norm: Fft.Norm
    def __init__(self, function: _Optional[_Union[Fft.Function, str]] = ..., n: _Optional[_Union[Integer, _Mapping]] = ..., axis: _Optional[int] = ..., s: _Optional[_Iterable[_Union[Integer, _Mapping]]] = ..., axes: _Optional[_Union[Axes, _Mapping]] = ..., norm: _Optional[_Union[Fft.Norm, str]] = ...) -> None: ...

class FftShift(_message.Message):
    __slots__ = ("axes",)
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: Axes
    def __init__(self, axes: _Optional[_Union[Axes, _Mapping]] = ...) -> None: ...

class FftFrequencies(_message.Message):
    __slots__ = ("n", "d", "dtype")
    N_FIELD_NUMBER: _ClassVar[int]
    D_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    n: Integer
    d: float
    dtype: _tensor_pb2.Dtype
    def __init__(self, n: _Optional[_Union[Integer, _Mapping]] = ..., d: _Optional[float] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...
