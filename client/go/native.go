package tensord

import (
	"encoding/binary"
	"reflect"
	"slices"
	"unsafe"

	pb "tensord/tensordpb"
)

// valueOf turns what [Table] calls a Go value into a Value. Errors call it what.
func valueOf(what string, x any) (Value, error) {
	if value, ok := x.(Value); ok {
		return value, nil
	}
	v := reflect.ValueOf(x)
	switch v.Kind() {
	case reflect.Invalid:
		return nil, invalid("INVALID_ARGUMENT", "%s cannot be nil", what)
	case reflect.Int:
		return Int(v.Int()), nil
	case reflect.Float64:
		return Float(v.Float()), nil
	}
	addressable := reflect.New(v.Type()).Elem()
	addressable.Set(v)
	t, err := stack(what, v.Type(), 1, func(int) reflect.Value { return addressable })
	if err != nil {
		return nil, err
	}
	t.shape = t.shape[1:]
	return t, nil
}

// stack copies count addressable values of one type into the rows of a tensor.
func stack(what string, rowType reflect.Type, count int, row func(int) reflect.Value) (Tensor, error) {
	dtype, rowShape := layoutOf(rowType)
	if dtype == pb.Dtype_DTYPE_UNSPECIFIED {
		return Tensor{}, invalid("DTYPE_UNSUPPORTED", "%s has the type %v, which no tensor can hold", what, rowType)
	}
	for i := range count {
		if !hasShape(row(i), rowShape) {
			return Tensor{}, invalid("SHAPE_MISMATCH", "the rows of %s differ in length", what)
		}
	}
	shape := []int64{int64(count)}
	for _, extent := range rowShape {
		shape = append(shape, max(extent, 0))
	}
	data := slices.Grow([]byte(nil), elementCount(shape)*int(elementTypes[dtype].Size())) // For strings, a guess.
	for i := range count {
		data = encode(data, row(i))
	}
	return Tensor{dtype, shape, data}, nil
}

// unstack copies the elements of a tensor into count addressable values of one
// type. Each is a row: what is left of the tensor without its first axes.
func unstack(what string, t Tensor, axes int, rowType reflect.Type, count int, row func(int) reflect.Value) error {
	dtype, wanted := layoutOf(rowType)
	if dtype != t.dtype {
		return invalid("DTYPE_UNSUPPORTED", "%s has the type %v, which cannot hold the elements of %v", what, rowType, t)
	}
	fits := func(wanted, extent int64) bool { return wanted == anyExtent || wanted == extent }
	if len(t.shape) < axes || elementCount(t.shape[:axes]) != count || !slices.EqualFunc(wanted, t.shape[axes:], fits) {
		return invalid("SHAPE_MISMATCH", "%s has the type %v, which cannot hold the rows of %v", what, rowType, t)
	}
	if err := t.checkSize(); err != nil {
		return err
	}
	for i := range count {
		t.data = decode(t.data, row(i), t.shape[axes:])
	}
	return nil
}

const (
	anyExtent = -1 // Of a slice's axis, which its type does not tell.
	maxRank   = 32
)

// layoutOf returns the dtype, if any, and the shape of a type's values.
func layoutOf(t reflect.Type) (_ pb.Dtype, shape []int64) {
	for ; len(shape) < maxRank; t = t.Elem() { // A slice can be its own element.
		if t.Kind() == reflect.Slice {
			shape = append(shape, anyExtent)
		} else if t.Kind() == reflect.Array {
			shape = append(shape, int64(t.Len()))
		} else {
			break
		}
	}
	if t.Kind() == reflect.Int {
		return pb.Dtype_DTYPE_I64, shape
	}
	dtype := slices.Index(elementTypes, t)
	if dtype < 0 {
		dtype = slices.IndexFunc(elementTypes, func(e reflect.Type) bool { return e != nil && e.Kind() == t.Kind() })
	}
	return pb.Dtype(max(dtype, 0)), shape
}

// hasShape lets the first slice on each axis settle its extent.
func hasShape(v reflect.Value, shape []int64) bool {
	if len(shape) == 0 {
		return true
	}
	if shape[0] == anyExtent {
		shape[0] = int64(v.Len())
	}
	for i := 0; len(shape) > 1 && i < v.Len(); i++ {
		if !hasShape(v.Index(i), shape[1:]) {
			return false
		}
	}
	return shape[0] == int64(v.Len())
}

// encode appends the elements of v.
func encode(data []byte, v reflect.Value) []byte {
	if bytes, ok := memoryOf(v); ok {
		return append(data, bytes...)
	}
	switch v.Kind() {
	case reflect.String:
		return appendString(data, v.String())
	case reflect.Int:
		return binary.LittleEndian.AppendUint64(data, uint64(v.Int()))
	}
	for i := range v.Len() {
		data = encode(data, v.Index(i))
	}
	return data
}

// decode fills v from the start of data, and returns the rest.
func decode(data []byte, v reflect.Value, shape []int64) []byte {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), int(shape[0]), int(shape[0])))
	}
	if bytes, ok := memoryOf(v); ok {
		return data[copy(bytes, data):]
	}
	switch v.Kind() {
	case reflect.String:
		text, rest, _ := cutString(data)
		v.SetString(string(text))
		return rest
	case reflect.Int:
		v.SetInt(int64(binary.LittleEndian.Uint64(data)))
		return data[8:]
	}
	for i := range v.Len() {
		data = decode(data, v.Index(i), shape[1:])
	}
	return data
}

// memoryOf returns the bytes of a number, or of a slice or an array of numbers,
// if they travel as they lie. An int does not: it may have 32 bits.
func memoryOf(v reflect.Value) ([]byte, bool) {
	if v.Kind() == reflect.Array {
		v = v.Slice(0, v.Len())
	}
	element, count, first := v.Type(), 1, v
	if v.Kind() == reflect.Slice {
		element, count = element.Elem(), v.Len()
	} else {
		first = v.Addr()
	}
	switch element.Kind() {
	case reflect.String, reflect.Int, reflect.Slice, reflect.Array:
		return nil, false
	}
	return unsafe.Slice((*byte)(first.UnsafePointer()), count*int(element.Size())), true
}
