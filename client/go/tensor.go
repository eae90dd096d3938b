// Elements travel as they lie in memory, which must be little-endian.

//go:build !(mips || mips64 || ppc64 || s390x)

package tensord

import (
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	pb "tensord/tensordpb"
)

// Element is the Go type of each dtype.
type Element interface {
	bool | uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 |
		Float16 | BFloat16 | float32 | float64 | complex64 | complex128 | string
}

var elementTypes = []reflect.Type{
	pb.Dtype_DTYPE_BOOL: reflect.TypeFor[bool](),
	pb.Dtype_DTYPE_U8:   reflect.TypeFor[uint8](),
	pb.Dtype_DTYPE_U16:  reflect.TypeFor[uint16](),
	pb.Dtype_DTYPE_U32:  reflect.TypeFor[uint32](),
	pb.Dtype_DTYPE_U64:  reflect.TypeFor[uint64](),
	pb.Dtype_DTYPE_I8:   reflect.TypeFor[int8](),
	pb.Dtype_DTYPE_I16:  reflect.TypeFor[int16](),
	pb.Dtype_DTYPE_I32:  reflect.TypeFor[int32](),
	pb.Dtype_DTYPE_I64:  reflect.TypeFor[int64](),
	pb.Dtype_DTYPE_F16:  reflect.TypeFor[Float16](),
	pb.Dtype_DTYPE_BF16: reflect.TypeFor[BFloat16](),
	pb.Dtype_DTYPE_F32:  reflect.TypeFor[float32](),
	pb.Dtype_DTYPE_F64:  reflect.TypeFor[float64](),
	pb.Dtype_DTYPE_C64:  reflect.TypeFor[complex64](),
	pb.Dtype_DTYPE_C128: reflect.TypeFor[complex128](),

	pb.Dtype_DTYPE_STRING: reflect.TypeFor[string](),
}

// Tensor is a tensor in this process: a dtype, a shape, and elements in row-major order.
type Tensor struct {
	dtype pb.Dtype
	shape []int64
	data  []byte
}

// NewTensor returns a tensor that shares the memory of numbers, or has a copy of
// strings. No shape means a single element. The call that sends it fails with
// SIZE_MISMATCH if the elements do not fill the shape, and with INVALID_UTF8 if
// a string is not UTF-8.
func NewTensor[T Element](elements []T, shape ...int64) Tensor {
	if texts, ok := any(elements).([]string); ok {
		return Tensor{pb.Dtype_DTYPE_STRING, slices.Clone(shape), encodeStrings(texts)}
	}
	return Tensor{dtypeOf[T](), slices.Clone(shape), bytesOf(elements)}
}

// TensorFromProto returns a tensor that shares the bytes of a message.
func TensorFromProto(message *pb.Tensor) (Tensor, error) {
	t := Tensor{message.GetDtype(), slices.Clone(message.GetShape()), message.GetData()}
	if err := t.checkSize(); err != nil {
		return Tensor{}, err
	}
	return t, nil
}

// Elements returns the elements in row-major order, in the tensor's own memory
// where that is possible. Nothing is converted: T must be the tensor's dtype.
func Elements[T Element](t Tensor) ([]T, error) {
	if t.dtype != dtypeOf[T]() {
		return nil, invalid("DTYPE_UNSUPPORTED", "a tensor of %v has no elements of type %v", t, reflect.TypeFor[T]())
	}
	if t.dtype == pb.Dtype_DTYPE_STRING {
		return any(decodeStrings(t.data)).([]T), nil
	}
	var zero T
	count := len(t.data) / int(unsafe.Sizeof(zero))
	first := unsafe.Pointer(unsafe.SliceData(t.data))
	if count > 0 && t.dtype != pb.Dtype_DTYPE_BOOL && uintptr(first)%unsafe.Alignof(zero) == 0 {
		return unsafe.Slice((*T)(first), count), nil
	}
	elements := make([]T, count)
	copy(bytesOf(elements), t.data)
	if bools, ok := any(elements).([]bool); ok {
		for i, b := range t.data {
			bools[i] = b != 0
		}
	}
	return elements, nil
}

// Dtype returns the type of the elements.
func (t Tensor) Dtype() pb.Dtype { return t.dtype }

// Shape returns the extent of each axis.
func (t Tensor) Shape() []int64 { return slices.Clone(t.shape) }

// Proto returns a message that shares the tensor's bytes.
func (t Tensor) Proto() *pb.Tensor {
	return &pb.Tensor{Dtype: t.dtype, Shape: t.Shape(), Data: t.data}
}

// String returns the dtype and the shape as the server writes them: "f32[2,3]".
func (t Tensor) String() string {
	dtype := strings.ToLower(strings.TrimPrefix(t.dtype.String(), "DTYPE_"))
	return dtype + strings.ReplaceAll(fmt.Sprint(t.shape), " ", ",")
}

func dtypeOf[T Element]() pb.Dtype {
	return pb.Dtype(slices.Index(elementTypes, reflect.TypeFor[T]()))
}

func bytesOf[T Element](elements []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), len(elements)*int(unsafe.Sizeof(zero)))
}

// checkSize fails unless the bytes fill the shape exactly.
func (t Tensor) checkSize() error {
	count, fills := elementCount(t.shape), false
	switch {
	case count < 0 || t.dtype <= 0 || int(t.dtype) >= len(elementTypes):
	case t.dtype == pb.Dtype_DTYPE_STRING:
		fills = countStrings(t.data) == count
	default:
		size := int(elementTypes[t.dtype].Size())
		fills = len(t.data)%size == 0 && len(t.data)/size == count
	}
	if !fills {
		return invalid("SIZE_MISMATCH", "%d bytes do not make a tensor of %v", len(t.data), t)
	}
	return nil
}

// elementCount returns the product of the extents, or -1 if no tensor can have them.
func elementCount(shape []int64) int {
	if slices.ContainsFunc(shape, func(n int64) bool { return n < 0 }) {
		return -1
	}
	if slices.Contains(shape, 0) {
		return 0
	}
	count := uint64(1)
	for _, extent := range shape {
		var carry uint64
		if carry, count = bits.Mul64(count, uint64(extent)); carry != 0 || count > math.MaxInt {
			return -1
		}
	}
	return int(count)
}
