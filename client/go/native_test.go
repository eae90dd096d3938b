package tensord

import "testing"

func TestGoValuesKeepTheirTypesButIntAndFloat64AreWeak(t *testing.T) {
	for _, c := range []struct{ given, want any }{
		{3, Int(3)},
		{1.5, Float(1.5)},
		{Stored("x"), Stored("x")},
		{float32(1.5), NewTensor([]float32{1.5}, []int64{}...)},
		{sku("é"), NewTensor([]string{"é"}, []int64{}...)},
		{[]int{-1, 2}, NewTensor([]int64{-1, 2}, 2)},
		{[]BFloat16{1}, NewTensor([]BFloat16{1}, 1)},
		{[2][]complex64{{1i}, {2}}, NewTensor([]complex64{1i, 2}, 2, 1)},
		{[][3]uint8{}, NewTensor([]uint8(nil), 0, 3)},
	} {
		got, err := valueOf("x", c.given)
		assertEqual(t, got, c.want, err)
	}
}

func TestGoValuesThatAreNoTensorsAreRefused(t *testing.T) {
	type endless []endless
	for _, c := range []struct {
		given  any
		reason string
	}{
		{nil, "INVALID_ARGUMENT"},
		{[]any{1}, "DTYPE_UNSUPPORTED"},
		{new(int), "DTYPE_UNSUPPORTED"},
		{endless{}, "DTYPE_UNSUPPORTED"},
		{[][]string{{"a", "b"}, {}, {"c"}}, "SHAPE_MISMATCH"},
	} {
		_, err := valueOf("the query", c.given)
		assertFails(t, err, c.reason, "the query")
	}
}
