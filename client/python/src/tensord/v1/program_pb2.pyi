from tensord.v1 import nn_pb2 as _nn_pb2
from tensord.v1 import ops_pb2 as _ops_pb2
from tensord.v1 import table_pb2 as _table_pb2
from tensord.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Program(_message.Message):
    __slots__ = ("inputs", "steps", "fetch", "store", "delete", "source", "scalars", "aliases")
    class InputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    class ScalarsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.Scalar
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ...) -> None: ...
    class AliasesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    FETCH_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SCALARS_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.MessageMap[str, _tensor_pb2.Tensor]
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    fetch: _containers.RepeatedScalarFieldContainer[str]
    store: _containers.RepeatedCompositeFieldContainer[Store]
    delete: _containers.RepeatedScalarFieldContainer[str]
    source: str
    scalars: _containers.MessageMap[str, _tensor_pb2.Scalar]
    aliases: _containers.ScalarMap[str, str]
    def __init__(self, inputs: _Optional[_Mapping[str, _tensor_pb2.Tensor]] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., fetch: _Optional[_Iterable[str]] = ..., store: _Optional[_Iterable[_Union[Store, _Mapping]]] = ..., delete: _Optional[_Iterable[str]] = ..., source: _Optional[str] = ..., scalars: _Optional[_Mapping[str, _tensor_pb2.Scalar]] = ..., aliases: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Store(_message.Message):
    __slots__ = ("name", "local")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    local: str
    def __init__(self, name: _Optional[str] = ..., local: _Optional[str] = ...) -> None: ...

class Operand(_message.Message):
    __slots__ = ("local", "stored", "scalar", "literal")
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    SCALAR_FIELD_NUMBER: _ClassVar[int]
    LITERAL_FIELD_NUMBER: _ClassVar[int]
    local: str
    stored: str
    scalar: _tensor_pb2.Scalar
    literal: _tensor_pb2.Tensor
    def __init__(self, local: _Optional[str] = ..., stored: _Optional[str] = ..., scalar: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ..., literal: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("inputs", "outputs", "strict", "weak", "elementwise", "cast", "reduce", "matmul", "index", "write", "reshape", "permute", "top_k", "fill", "arange", "linspace", "eye", "random", "meshgrid", "move_axis", "matrix_transpose", "broadcast", "flip", "squeeze", "expand", "diagonal", "unstack", "size", "copy", "concat", "stack", "append", "roll", "repeat", "tile", "pad", "tril", "triu", "take", "take_along_axis", "scatter_add", "scatter_min", "scatter_max", "isclose", "allclose", "nan_to_num", "scan", "diff", "sort", "argsort", "search_sorted", "nonzero", "unique", "isin", "einsum", "tensordot", "vecdot", "outer", "cross", "trace", "vector_norm", "matrix_norm", "linalg", "fft", "fft_shift", "ifft_shift", "fft_frequencies", "rfft_frequencies", "partition", "argpartition", "bincount", "match", "table", "linear", "convolution", "pool", "interpolate", "normalization", "normalize", "softmax", "activation", "embedding", "attention", "dropout", "loss", "call", "gradient", "stop_gradient", "guard")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    STRICT_FIELD_NUMBER: _ClassVar[int]
    WEAK_FIELD_NUMBER: _ClassVar[int]
    ELEMENTWISE_FIELD_NUMBER: _ClassVar[int]
    CAST_FIELD_NUMBER: _ClassVar[int]
    REDUCE_FIELD_NUMBER: _ClassVar[int]
    MATMUL_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    RESHAPE_FIELD_NUMBER: _ClassVar[int]
    PERMUTE_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    ARANGE_FIELD_NUMBER: _ClassVar[int]
    LINSPACE_FIELD_NUMBER: _ClassVar[int]
    EYE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_FIELD_NUMBER: _ClassVar[int]
    MESHGRID_FIELD_NUMBER: _ClassVar[int]
    MOVE_AXIS_FIELD_NUMBER: _ClassVar[int]
    MATRIX_TRANSPOSE_FIELD_NUMBER: _ClassVar[int]
    BROADCAST_FIELD_NUMBER: _ClassVar[int]
    FLIP_FIELD_NUMBER: _ClassVar[int]
    SQUEEZE_FIELD_NUMBER: _ClassVar[int]
    EXPAND_FIELD_NUMBER: _ClassVar[int]
    DIAGONAL_FIELD_NUMBER: _ClassVar[int]
    UNSTACK_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    COPY_FIELD_NUMBER: _ClassVar[int]
    CONCAT_FIELD_NUMBER: _ClassVar[int]
    STACK_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    ROLL_FIELD_NUMBER: _ClassVar[int]
    REPEAT_FIELD_NUMBER: _ClassVar[int]
    TILE_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    TRIL_FIELD_NUMBER: _ClassVar[int]
    TRIU_FIELD_NUMBER: _ClassVar[int]
    TAKE_FIELD_NUMBER: _ClassVar[int]
    TAKE_ALONG_AXIS_FIELD_NUMBER: _ClassVar[int]
    SCATTER_ADD_FIELD_NUMBER: _ClassVar[int]
    SCATTER_MIN_FIELD_NUMBER: _ClassVar[int]
    SCATTER_MAX_FIELD_NUMBER: _ClassVar[int]
    ISCLOSE_FIELD_NUMBER: _ClassVar[int]
    ALLCLOSE_FIELD_NUMBER: _ClassVar[int]
    NAN_TO_NUM_FIELD_NUMBER: _ClassVar[int]
    SCAN_FIELD_NUMBER: _ClassVar[int]
    DIFF_FIELD_NUMBER: _ClassVar[int]
    SORT_FIELD_NUMBER: _ClassVar[int]
    ARGSORT_FIELD_NUMBER: _ClassVar[int]
    SEARCH_SORTED_FIELD_NUMBER: _ClassVar[int]
    NONZERO_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    ISIN_FIELD_NUMBER: _ClassVar[int]
    EINSUM_FIELD_NUMBER: _ClassVar[int]
    TENSORDOT_FIELD_NUMBER: _ClassVar[int]
    VECDOT_FIELD_NUMBER: _ClassVar[int]
    OUTER_FIELD_NUMBER: _ClassVar[int]
    CROSS_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    VECTOR_NORM_FIELD_NUMBER: _ClassVar[int]
    MATRIX_NORM_FIELD_NUMBER: _ClassVar[int]
    LINALG_FIELD_NUMBER: _ClassVar[int]
    FFT_FIELD_NUMBER: _ClassVar[int]
    FFT_SHIFT_FIELD_NUMBER: _ClassVar[int]
    IFFT_SHIFT_FIELD_NUMBER: _ClassVar[int]
    FFT_FREQUENCIES_FIELD_NUMBER: _ClassVar[int]
    RFFT_FREQUENCIES_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    ARGPARTITION_FIELD_NUMBER: _ClassVar[int]
    BINCOUNT_FIELD_NUMBER: _ClassVar[int]
    MATCH_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    LINEAR_FIELD_NUMBER: _ClassVar[int]
    CONVOLUTION_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    INTERPOLATE_FIELD_NUMBER: _ClassVar[int]
    NORMALIZATION_FIELD_NUMBER: _ClassVar[int]
    NORMALIZE_FIELD_NUMBER: _ClassVar[int]
    SOFTMAX_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_FIELD_NUMBER: _ClassVar[int]
    DROPOUT_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    GRADIENT_FIELD_NUMBER: _ClassVar[int]
    STOP_GRADIENT_FIELD_NUMBER: _ClassVar[int]
    GUARD_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[Operand]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    strict: bool
    weak: bool
    elementwise: _ops_pb2.Elementwise
    cast: _ops_pb2.Cast
    reduce: _ops_pb2.Reduce
    matmul: _ops_pb2.Matmul
    index: _ops_pb2.Index
    write: _ops_pb2.Write
    reshape: _ops_pb2.Reshape
    permute: _ops_pb2.Permute
    top_k: _ops_pb2.TopK
    fill: _ops_pb2.Fill
    arange: _ops_pb2.Arange
    linspace: _ops_pb2.Linspace
    eye: _ops_pb2.Eye
    random: _ops_pb2.Random
    meshgrid: _ops_pb2.Meshgrid
    move_axis: _ops_pb2.MoveAxis
    matrix_transpose: _ops_pb2.NoParameters
    broadcast: _ops_pb2.Broadcast
    flip: _ops_pb2.OverAxes
    squeeze: _ops_pb2.OverAxes
    expand: _ops_pb2.OverAxes
    diagonal: _ops_pb2.Diagonal
    unstack: _ops_pb2.AlongAxis
    size: _ops_pb2.OverAxes
    copy: _ops_pb2.NoParameters
    concat: _ops_pb2.Concat
    stack: _ops_pb2.AlongAxis
    append: _ops_pb2.NoParameters
    roll: _ops_pb2.Roll
    repeat: _ops_pb2.AlongAxis
    tile: _ops_pb2.Tile
    pad: _ops_pb2.Pad
    tril: _ops_pb2.Triangle
    triu: _ops_pb2.Triangle
    take: _ops_pb2.AlongAxis
    take_along_axis: _ops_pb2.AlongAxis
    scatter_add: _ops_pb2.AlongAxis
    scatter_min: _ops_pb2.AlongAxis
    scatter_max: _ops_pb2.AlongAxis
    isclose: _ops_pb2.Tolerance
    allclose: _ops_pb2.Tolerance
    nan_to_num: _ops_pb2.NanToNum
    scan: _ops_pb2.Scan
    diff: _ops_pb2.Diff
    sort: _ops_pb2.Sort
    argsort: _ops_pb2.Sort
    search_sorted: _ops_pb2.SearchSorted
    nonzero: _ops_pb2.NoParameters
    unique: _ops_pb2.Unique
    isin: _ops_pb2.IsIn
    einsum: _ops_pb2.Einsum
    tensordot: _ops_pb2.Tensordot
    vecdot: _ops_pb2.AlongAxis
    outer: _ops_pb2.NoParameters
    cross: _ops_pb2.AlongAxis
    trace: _ops_pb2.Trace
    vector_norm: _ops_pb2.VectorNorm
    matrix_norm: _ops_pb2.MatrixNorm
    linalg: _ops_pb2.Linalg
    fft: _ops_pb2.Fft
    fft_shift: _ops_pb2.FftShift
    ifft_shift: _ops_pb2.FftShift
    fft_frequencies: _ops_pb2.FftFrequencies
    rfft_frequencies: _ops_pb2.FftFrequencies
    partition: _ops_pb2.Partition
    argpartition: _ops_pb2.Partition
    bincount: _ops_pb2.BinCount
    match: _ops_pb2.Match
    table: _table_pb2.Table
    linear: _ops_pb2.NoParameters
    convolution: _nn_pb2.Convolution
    pool: _nn_pb2.Pool
    interpolate: _nn_pb2.Interpolate
    normalization: _nn_pb2.Normalization
    normalize: _nn_pb2.Normalize
    softmax: _nn_pb2.Softmax
    activation: _nn_pb2.Activation
    embedding: _nn_pb2.Embedding
    attention: _nn_pb2.Attention
    dropout: _nn_pb2.Dropout
    loss: _nn_pb2.Loss
    call: Call
    gradient: _ops_pb2.NoParameters
    stop_gradient: _ops_pb2.NoParameters
    guard: Guard
    def __init__(self, inputs: _Optional[_Iterable[_Union[Operand, _Mapping]]] = ..., outputs: _Optional[_Iterable[str]] = ..., strict: bool = ..., weak: bool = ..., elementwise: _Optional[_Union[_ops_pb2.Elementwise, _Mapping]] = ..., cast: _Optional[_Union[_ops_pb2.Cast, _Mapping]] = ..., reduce: _Optional[_Union[_ops_pb2.Reduce, _Mapping]] = ..., matmul: _Optional[_Union[_ops_pb2.Matmul, _Mapping]] = ..., index: _Optional[_Union[_ops_pb2.Index, _Mapping]] = ..., write: _Optional[_Union[_ops_pb2.Write, _Mapping]] = ..., reshape: _Optional[_Union[_ops_pb2.Reshape, _Mapping]] = ..., permute: _Optional[_Union[_ops_pb2.Permute, _Mapping]] = ..., top_k: _Optional[_Union[_ops_pb2.TopK, _Mapping]] = ..., fill: _Optional[_Union[_ops_pb2.Fill, _Mapping]] = ..., arange: _Optional[_Union[_ops_pb2.Arange, _Mapping]] = ..., linspace: _Optional[_Union[_ops_pb2.Linspace, _Mapping]] = ..., eye: _Optional[_Union[_ops_pb2.Eye, _Mapping]] = ..., random: _Optional[_Union[_ops_pb2.Random, _Mapping]] = ..., meshgrid: _Optional[_Union[_ops_pb2.Meshgrid, _Mapping]] = ..., move_axis: _Optional[_Union[_ops_pb2.MoveAxis, _Mapping]] = ..., matrix_transpose: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., broadcast: _Optional[_Union[_ops_pb2.Broadcast, _Mapping]] = ..., flip: _Optional[_Union[_ops_pb2.OverAxes, _Mapping]] = ..., squeeze: _Optional[_Union[_ops_pb2.OverAxes, _Mapping]] = ..., expand: _Optional[_Union[_ops_pb2.OverAxes, _Mapping]] = ..., diagonal: _Optional[_Union[_ops_pb2.Diagonal, _Mapping]] = ..., unstack: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., size: _Optional[_Union[_ops_pb2.OverAxes, _Mapping]] = ..., copy: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., concat: _Optional[_Union[_ops_pb2.Concat, _Mapping]] = ..., stack: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., append: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., roll: _Optional[_Union[_ops_pb2.Roll, _Mapping]] = ..., repeat: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., tile: _Optional[_Union[_ops_pb2.Tile, _Mapping]] = ..., pad: _Optional[_Union[_ops_pb2.Pad, _Mapping]] = ..., tril: _Optional[_Union[_ops_pb2.Triangle, _Mapping]] = ..., triu: _Optional[_Union[_ops_pb2.Triangle, _Mapping]] = ..., take: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., take_along_axis: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., scatter_add: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., scatter_min: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., scatter_max: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., isclose: _Optional[_Union[_ops_pb2.Tolerance, _Mapping]] = ..., allclose: _Optional[_Union[_ops_pb2.Tolerance, _Mapping]] = ..., nan_to_num: _Optional[_Union[_ops_pb2.NanToNum, _Mapping]] = ..., scan: _Optional[_Union[_ops_pb2.Scan, _Mapping]] = ..., diff: _Optional[_Union[_ops_pb2.Diff, _Mapping]] = ..., sort: _Optional[_Union[_ops_pb2.Sort, _Mapping]] = ..., argsort: _Optional[_Union[_ops_pb2.Sort, _Mapping]] = ..., search_sorted: _Optional[_Union[_ops_pb2.SearchSorted, _Mapping]] = ..., nonzero: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., unique: _Optional[_Union[_ops_pb2.Unique, _Mapping]] = ..., isin: _Optional[_Union[_ops_pb2.IsIn, _Mapping]] = ..., einsum: _Optional[_Union[_ops_pb2.Einsum, _Mapping]] = ..., tensordot: _Optional[_Union[_ops_pb2.Tensordot, _Mapping]] = ..., vecdot: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., outer: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., cross: _Optional[_Union[_ops_pb2.AlongAxis, _Mapping]] = ..., trace: _Optional[_Union[_ops_pb2.Trace, _Mapping]] = ..., vector_norm: _Optional[_Union[_ops_pb2.VectorNorm, _Mapping]] = ..., matrix_norm: _Optional[_Union[_ops_pb2.MatrixNorm, _Mapping]] = ..., linalg: _Optional[_Union[_ops_pb2.Linalg, _Mapping]] = ..., fft: _Optional[_Union[_ops_pb2.Fft, _Mapping]] = ..., fft_shift: _Optional[_Union[_ops_pb2.FftShift, _Mapping]] = ..., ifft_shift: _Optional[_Union[_ops_pb2.FftShift, _Mapping]] = ..., fft_frequencies: _Optional[_Union[_ops_pb2.FftFrequencies, _Mapping]] = ..., rfft_frequencies: _Optional[_Union[_ops_pb2.FftFrequencies, _Mapping]] = ..., partition: _Optional[_Union[_ops_pb2.Partition, _Mapping]] = ..., argpartition: _Optional[_Union[_ops_pb2.Partition, _Mapping]] = ..., bincount: _Optional[_Union[_ops_pb2.BinCount, _Mapping]] = ..., match: _Optional[_Union[_ops_pb2.Match, _Mapping]] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., linear: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., convolution: _Optional[_Union[_nn_pb2.Convolution, _Mapping]] = ..., pool: _Optional[_Union[_nn_pb2.Pool, _Mapping]] = ..., interpolate: _Optional[_Union[_nn_pb2.Interpolate, _Mapping]] = ..., normalization: _Optional[_Union[_nn_pb2.Normalization, _Mapping]] = ..., normalize: _Optional[_Union[_nn_pb2.Normalize, _Mapping]] = ..., softmax: _Optional[_Union[_nn_pb2.Softmax, _Mapping]] = ..., activation: _Optional[_Union[_nn_pb2.Activation, _Mapping]] = ..., embedding: _Optional[_Union[_nn_pb2.Embedding, _Mapping]] = ..., attention: _Optional[_Union[_nn_pb2.Attention, _Mapping]] = ..., dropout: _Optional[_Union[_nn_pb2.Dropout, _Mapping]] = ..., loss: _Optional[_Union[_nn_pb2.Loss, _Mapping]] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., gradient: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., stop_gradient: _Optional[_Union[_ops_pb2.NoParameters, _Mapping]] = ..., guard: _Optional[_Union[Guard, _Mapping]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("program", "parameters")
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    program: str
    parameters: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, program: _Optional[str] = ..., parameters: _Optional[_Iterable[str]] = ...) -> None: ...

class Guard(_message.Message):
    __slots__ = ("value", "what")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    WHAT_FIELD_NUMBER: _ClassVar[int]
    value: int
    what: str
    def __init__(self, value: _Optional[int] = ..., what: _Optional[str] = ...) -> None: ...

class Definition(_message.Message):
    __slots__ = ("parameters", "results", "body", "description", "signature")
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    parameters: _containers.RepeatedCompositeFieldContainer[Declaration]
    results: _containers.RepeatedCompositeFieldContainer[Declaration]
    body: Program
    description: str
    signature: str
    def __init__(self, parameters: _Optional[_Iterable[_Union[Declaration, _Mapping]]] = ..., results: _Optional[_Iterable[_Union[Declaration, _Mapping]]] = ..., body: _Optional[_Union[Program, _Mapping]] = ..., description: _Optional[str] = ..., signature: _Optional[str] = ...) -> None: ...

class Declaration(_message.Message):
    __slots__ = ("name", "dtype", "shape")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    dtype: _tensor_pb2.Dtype
    shape: Extents
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Union[Extents, _Mapping]] = ...) -> None: ...

class Extents(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Extent]
    def __init__(self, values: _Optional[_Iterable[_Union[Extent, _Mapping]]] = ...) -> None: ...

class Extent(_message.Message):
    __slots__ = ("fixed", "symbol")
    FIXED_FIELD_NUMBER: _ClassVar[int]
    SYMBOL_FIELD_NUMBER: _ClassVar[int]
    fixed: int
    symbol: str
    def __init__(self, fixed: _Optional[int] = ..., symbol: _Optional[str] = ...) -> None: ...
