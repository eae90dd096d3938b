package tensord

import (
	"slices"
	"testing"

	pb "tensord/tensordpb"
)

func TestElementsAreNeverConverted(t *testing.T) {
	if _, err := Elements[uint16](NewTensor([]Float16{0}, 1)); Reason(err) != "DTYPE_UNSUPPORTED" {
		t.Errorf("got %v, want DTYPE_UNSUPPORTED", err)
	}
}

func TestElementsOfUnalignedBytes(t *testing.T) {
	data := []byte{9, 1, 0, 2, 0, 0, 0, 0}[1:5]
	got, err := Elements[uint16](Tensor{pb.Dtype_DTYPE_U16, []int64{2}, data})
	if err != nil || !slices.Equal(got, []uint16{1, 2}) {
		t.Errorf("got %v, %v, want [1 2]", got, err)
	}
}

func TestBytesMustFillTheShape(t *testing.T) {
	for _, message := range []*pb.Tensor{
		nil,
		{Dtype: 99},
		{Dtype: pb.Dtype_DTYPE_F32, Shape: []int64{2}, Data: make([]byte, 7)},
		{Dtype: pb.Dtype_DTYPE_U8, Shape: []int64{-1, 0}},
		{Dtype: pb.Dtype_DTYPE_U8, Shape: []int64{1 << 32, 1 << 32}},
		{Dtype: pb.Dtype_DTYPE_STRING, Shape: []int64{2}, Data: []byte("\x01\x00\x00\x00a")},
		{Dtype: pb.Dtype_DTYPE_STRING, Data: []byte("\xff\xff\xff\xffa")},
		{Dtype: pb.Dtype_DTYPE_STRING, Data: []byte("\x01\x00\x00\x00ab")},
	} {
		if _, err := TensorFromProto(message); Reason(err) != "SIZE_MISMATCH" {
			t.Errorf("TensorFromProto(%v): got %v, want SIZE_MISMATCH", message, err)
		}
	}
}
