from tensord.v1 import ops_pb2 as _ops_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Convolution(_message.Message):
    __slots__ = ("function", "stride", "padding", "dilation", "groups", "output_padding", "same_padding")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Convolution.Function]
        FUNCTION_CONV1D: _ClassVar[Convolution.Function]
        FUNCTION_CONV2D: _ClassVar[Convolution.Function]
        FUNCTION_CONV3D: _ClassVar[Convolution.Function]
        FUNCTION_CONV_TRANSPOSE1D: _ClassVar[Convolution.Function]
        FUNCTION_CONV_TRANSPOSE2D: _ClassVar[Convolution.Function]
        FUNCTION_CONV_TRANSPOSE3D: _ClassVar[Convolution.Function]
    FUNCTION_UNSPECIFIED: Convolution.Function
    FUNCTION_CONV1D: Convolution.Function
    FUNCTION_CONV2D: Convolution.Function
    FUNCTION_CONV3D: Convolution.Function
    FUNCTION_CONV_TRANSPOSE1D: Convolution.Function
    FUNCTION_CONV_TRANSPOSE2D: Convolution.Function
    FUNCTION_CONV_TRANSPOSE3D: Convolution.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_PADDING_FIELD_NUMBER: _ClassVar[int]
    SAME_PADDING_FIELD_NUMBER: _ClassVar[int]
    function: Convolution.Function
    stride: _containers.RepeatedScalarFieldContainer[int]
    padding: _containers.RepeatedScalarFieldContainer[int]
    dilation: _containers.RepeatedScalarFieldContainer[int]
    groups: int
    output_padding: _containers.RepeatedScalarFieldContainer[int]
    same_padding: bool
    def __init__(self, function: _Optional[_Union[Convolution.Function, str]] = ..., stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., dilation: _Optional[_Iterable[int]] = ..., groups: _Optional[int] = ..., output_padding: _Optional[_Iterable[int]] = ..., same_padding: bool = ...) -> None: ...

class Pool(_message.Message):
    __slots__ = ("function", "kernel_size", "stride", "padding", "dilation", "ceil_mode", "count_include_pad", "divisor_override", "output_size")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Pool.Function]
        FUNCTION_MAX_POOL1D: _ClassVar[Pool.Function]
        FUNCTION_MAX_POOL2D: _ClassVar[Pool.Function]
        FUNCTION_MAX_POOL3D: _ClassVar[Pool.Function]
        FUNCTION_AVG_POOL1D: _ClassVar[Pool.Function]
        FUNCTION_AVG_POOL2D: _ClassVar[Pool.Function]
        FUNCTION_AVG_POOL3D: _ClassVar[Pool.Function]
        FUNCTION_ADAPTIVE_AVG_POOL1D: _ClassVar[Pool.Function]
        FUNCTION_ADAPTIVE_AVG_POOL2D: _ClassVar[Pool.Function]
        FUNCTION_ADAPTIVE_AVG_POOL3D: _ClassVar[Pool.Function]
    FUNCTION_UNSPECIFIED: Pool.Function
    FUNCTION_MAX_POOL1D: Pool.Function
    FUNCTION_MAX_POOL2D: Pool.Function
    FUNCTION_MAX_POOL3D: Pool.Function
    FUNCTION_AVG_POOL1D: Pool.Function
    FUNCTION_AVG_POOL2D: Pool.Function
    FUNCTION_AVG_POOL3D: Pool.Function
    FUNCTION_ADAPTIVE_AVG_POOL1D: Pool.Function
    FUNCTION_ADAPTIVE_AVG_POOL2D: Pool.Function
    FUNCTION_ADAPTIVE_AVG_POOL3D: Pool.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    CEIL_MODE_FIELD_NUMBER: _ClassVar[int]
    COUNT_INCLUDE_PAD_FIELD_NUMBER: _ClassVar[int]
    DIVISOR_OVERRIDE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    function: Pool.Function
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    stride: _containers.RepeatedScalarFieldContainer[int]
    padding: _containers.RepeatedScalarFieldContainer[int]
    dilation: _containers.RepeatedScalarFieldContainer[int]
    ceil_mode: bool
    count_include_pad: bool
    divisor_override: int
    output_size: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Integer]
    def __init__(self, function: _Optional[_Union[Pool.Function, str]] = ..., kernel_size: _Optional[_Iterable[int]] = ..., stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., dilation: _Optional[_Iterable[int]] = ..., ceil_mode: bool = ..., count_include_pad: bool = ..., divisor_override: _Optional[int] = ..., output_size: _Optional[_Iterable[_Union[_ops_pb2.Integer, _Mapping]]] = ...) -> None: ...

class Interpolate(_message.Message):
    __slots__ = ("size", "scale_factor", "mode", "align_corners")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MODE_UNSPECIFIED: _ClassVar[Interpolate.Mode]
        MODE_NEAREST: _ClassVar[Interpolate.Mode]
        MODE_LINEAR: _ClassVar[Interpolate.Mode]
        MODE_BILINEAR: _ClassVar[Interpolate.Mode]
        MODE_TRILINEAR: _ClassVar[Interpolate.Mode]
    MODE_UNSPECIFIED: Interpolate.Mode
    MODE_NEAREST: Interpolate.Mode
    MODE_LINEAR: Interpolate.Mode
    MODE_BILINEAR: Interpolate.Mode
    MODE_TRILINEAR: Interpolate.Mode
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FACTOR_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    ALIGN_CORNERS_FIELD_NUMBER: _ClassVar[int]
    size: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Integer]
    scale_factor: _containers.RepeatedScalarFieldContainer[float]
    mode: Interpolate.Mode
    align_corners: bool
    def __init__(self, size: _Optional[_Iterable[_Union[_ops_pb2.Integer, _Mapping]]] = ..., scale_factor: _Optional[_Iterable[float]] = ..., mode: _Optional[_Union[Interpolate.Mode, str]] = ..., align_corners: bool = ...) -> None: ...

class Normalization(_message.Message):
    __slots__ = ("function", "eps", "normalized_shape", "num_groups", "training")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Normalization.Function]
        FUNCTION_BATCH_NORM: _ClassVar[Normalization.Function]
        FUNCTION_LAYER_NORM: _ClassVar[Normalization.Function]
        FUNCTION_GROUP_NORM: _ClassVar[Normalization.Function]
        FUNCTION_RMS_NORM: _ClassVar[Normalization.Function]
    FUNCTION_UNSPECIFIED: Normalization.Function
    FUNCTION_BATCH_NORM: Normalization.Function
    FUNCTION_LAYER_NORM: Normalization.Function
    FUNCTION_GROUP_NORM: Normalization.Function
    FUNCTION_RMS_NORM: Normalization.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    EPS_FIELD_NUMBER: _ClassVar[int]
    NORMALIZED_SHAPE_FIELD_NUMBER: _ClassVar[int]
    NUM_GROUPS_FIELD_NUMBER: _ClassVar[int]
    TRAINING_FIELD_NUMBER: _ClassVar[int]
    function: Normalization.Function
    eps: float
    normalized_shape: _containers.RepeatedCompositeFieldContainer[_ops_pb2.Integer]
    num_groups: int
    training: bool
    def __init__(self, function: _Optional[_Union[Normalization.Function, str]] = ..., eps: _Optional[float] = ..., normalized_shape: _Optional[_Iterable[_Union[_ops_pb2.Integer, _Mapping]]] = ..., num_groups: _Optional[int] = ..., training: bool = ...) -> None: ...

class Normalize(_message.Message):
    __slots__ = ("p", "dim", "eps")
    P_FIELD_NUMBER: _ClassVar[int]
    DIM_FIELD_NUMBER: _ClassVar[int]
    EPS_FIELD_NUMBER: _ClassVar[int]
    p: float
    dim: _ops_pb2.Axes
    eps: float
    def __init__(self, p: _Optional[float] = ..., dim: _Optional[_Union[_ops_pb2.Axes, _Mapping]] = ..., eps: _Optional[float] = ...) -> None: ...

class Softmax(_message.Message):
    __slots__ = ("function", "dim")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Softmax.Function]
        FUNCTION_SOFTMAX: _ClassVar[Softmax.Function]
        FUNCTION_LOG_SOFTMAX: _ClassVar[Softmax.Function]
    FUNCTION_UNSPECIFIED: Softmax.Function
    FUNCTION_SOFTMAX: Softmax.Function
    FUNCTION_LOG_SOFTMAX: Softmax.Function
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    DIM_FIELD_NUMBER: _ClassVar[int]
    function: Softmax.Function
    dim: int
    def __init__(self, function: _Optional[_Union[Softmax.Function, str]] = ..., dim: _Optional[int] = ...) -> None: ...

class Activation(_message.Message):
    __slots__ = ("function", "negative_slope", "approximate", "beta", "threshold")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Activation.Function]
        FUNCTION_RELU: _ClassVar[Activation.Function]
        FUNCTION_LEAKY_RELU: _ClassVar[Activation.Function]
        FUNCTION_PRELU: _ClassVar[Activation.Function]
        FUNCTION_GELU: _ClassVar[Activation.Function]
        FUNCTION_SILU: _ClassVar[Activation.Function]
        FUNCTION_SIGMOID: _ClassVar[Activation.Function]
        FUNCTION_SOFTPLUS: _ClassVar[Activation.Function]
    FUNCTION_UNSPECIFIED: Activation.Function
    FUNCTION_RELU: Activation.Function
    FUNCTION_LEAKY_RELU: Activation.Function
    FUNCTION_PRELU: Activation.Function
    FUNCTION_GELU: Activation.Function
    FUNCTION_SILU: Activation.Function
    FUNCTION_SIGMOID: Activation.Function
    FUNCTION_SOFTPLUS: Activation.Function
    class Approximation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        APPROXIMATION_UNSPECIFIED: _ClassVar[Activation.Approximation]
        APPROXIMATION_NONE: _ClassVar[Activation.Approximation]
        APPROXIMATION_TANH: _ClassVar[Activation.Approximation]
    APPROXIMATION_UNSPECIFIED: Activation.Approximation
    APPROXIMATION_NONE: Activation.Approximation
    APPROXIMATION_TANH: Activation.Approximation
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_SLOPE_FIELD_NUMBER: _ClassVar[int]
    APPROXIMATE_FIELD_NUMBER: _ClassVar[int]
    BETA_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    function: Activation.Function
    negative_slope: float
    approximate: Activation.Approximation
    beta: float
    threshold: float
    def __init__(self, function: _Optional[_Union[Activation.Function, str]] = ..., negative_slope: _Optional[float] = ..., approximate: _Optional[_Union[Activation.Approximation, str]] = ..., beta: _Optional[float] = ..., threshold: _Optional[float] = ...) -> None: ...

class Embedding(_message.Message):
    __slots__ = ("padding_idx",)
    PADDING_IDX_FIELD_NUMBER: _ClassVar[int]
    padding_idx: int
    def __init__(self, padding_idx: _Optional[int] = ...) -> None: ...

class Attention(_message.Message):
    __slots__ = ("is_causal", "scale", "enable_gqa")
    IS_CAUSAL_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    ENABLE_GQA_FIELD_NUMBER: _ClassVar[int]
    is_causal: bool
    scale: float
    enable_gqa: bool
    def __init__(self, is_causal: bool = ..., scale: _Optional[float] = ..., enable_gqa: bool = ...) -> None: ...

class Dropout(_message.Message):
    __slots__ = ("p", "training", "seed")
    P_FIELD_NUMBER: _ClassVar[int]
    TRAINING_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    p: float
    training: bool
    seed: _ops_pb2.Integer
    def __init__(self, p: _Optional[float] = ..., training: bool = ..., seed: _Optional[_Union[_ops_pb2.Integer, _Mapping]] = ...) -> None: ...

class Loss(_message.Message):
    __slots__ = ("function", "reduction", "ignore_index", "label_smoothing", "delta")
    class Function(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FUNCTION_UNSPECIFIED: _ClassVar[Loss.Function]
        FUNCTION_CROSS_ENTROPY: _ClassVar[Loss.Function]
        FUNCTION_BINARY_CROSS_ENTROPY_WITH_LOGITS: _ClassVar[Loss.Function]
        FUNCTION_MSE_LOSS: _ClassVar[Loss.Function]
        FUNCTION_HUBER_LOSS: _ClassVar[Loss.Function]
    FUNCTION_UNSPECIFIED: Loss.Function
    FUNCTION_CROSS_ENTROPY: Loss.Function
    FUNCTION_BINARY_CROSS_ENTROPY_WITH_LOGITS: Loss.Function
    FUNCTION_MSE_LOSS: Loss.Function
    FUNCTION_HUBER_LOSS: Loss.Function
    class Reduction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REDUCTION_UNSPECIFIED: _ClassVar[Loss.Reduction]
        REDUCTION_MEAN: _ClassVar[Loss.Reduction]
        REDUCTION_SUM: _ClassVar[Loss.Reduction]
        REDUCTION_NONE: _ClassVar[Loss.Reduction]
    REDUCTION_UNSPECIFIED: Loss.Reduction
    REDUCTION_MEAN: Loss.Reduction
    REDUCTION_SUM: Loss.Reduction
    REDUCTION_NONE: Loss.Reduction
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    REDUCTION_FIELD_NUMBER: _ClassVar[int]
    IGNORE_INDEX_FIELD_NUMBER: _ClassVar[int]
    LABEL_SMOOTHING_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    function: Loss.Function
    reduction: Loss.Reduction
    ignore_index: int
    label_smoothing: float
    delta: float
    def __init__(self, function: _Optional[_Union[Loss.Function, str]] = ..., reduction: _Optional[_Union[Loss.Reduction, str]] = ..., ignore_index: _Optional[int] = ..., label_smoothing: _Optional[float] = ..., delta: _Optional[float] = ...) -> None: ...
