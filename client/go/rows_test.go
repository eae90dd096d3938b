package tensord

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

type (
	sku   string
	stamp struct{ Day int }
	item  struct {
		stamp
		ID      sku  `tensord:"key"`
		InStock bool `tensord:"in_stock"`
		Vec     []float32
		Sizes   [2]Float16
		Tags    [][]string
		Seen    time.Time `tensord:"-"`
		_       int
	}
)

var (
	items = []item{
		{stamp: stamp{-1}, ID: "a", InStock: true, Vec: []float32{1, 2}, Sizes: [2]Float16{3, 4}, Tags: [][]string{{"", "é"}}},
		{stamp: stamp{5}, ID: "", Vec: []float32{6, 7}, Sizes: [2]Float16{8, 9}, Tags: [][]string{{"\x00", "z"}}},
	}
	itemRows = Rows{Keys: NewTensor([]string{"a", ""}, 2), Columns: map[string]Tensor{
		"day":      NewTensor([]int64{-1, 5}, 2),
		"in_stock": NewTensor([]bool{true, false}, 2),
		"vec":      NewTensor([]float32{1, 2, 6, 7}, 2, 2),
		"sizes":    NewTensor([]Float16{3, 4, 8, 9}, 2, 2),
		"tags":     NewTensor([]string{"", "é", "\x00", "z"}, 2, 1, 2),
	}}
)

func assertEqual(t *testing.T, got, want any, err error) {
	t.Helper()
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v, want %#v", got, err, want)
	}
}

func assertFails(t *testing.T, err error, reason, words string) {
	t.Helper()
	if Reason(err) != reason || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %s with %q", err, reason, words)
	}
}

func TestStructsBecomeColumns(t *testing.T) {
	want := Columns{}
	for name, column := range itemRows.Columns {
		want[name] = column
	}
	keys, columns, err := columnsOf(items)
	assertEqual(t, []any{keys, columns}, []any{itemRows.Keys, want}, err)
}

func TestColumnsBecomeStructs(t *testing.T) {
	got, err := Structs[item](itemRows)
	assertEqual(t, got, items, err)
}

func TestHitsComeQueryAfterQueryWithTheFieldsThatWereRead(t *testing.T) {
	type hit struct {
		Key    int
		Score  float32
		Unread string
	}
	rows := Rows{Keys: NewTensor([]int64{1, 2, 3, 4}, 2, 2), Scores: NewTensor([]float32{5, 6, 7, 8}, 2, 2)}
	rows.Columns = map[string]Tensor{"unwanted": rows.Keys}
	got, err := Structs[hit](rows)
	assertEqual(t, got, []hit{{1, 5, ""}, {2, 6, ""}, {3, 7, ""}, {4, 8, ""}}, err)
}

func TestAFieldThatCannotHoldItsColumnIsNamed(t *testing.T) {
	_, err := Structs[struct{ Vec []float64 }](itemRows)
	assertFails(t, err, "DTYPE_UNSUPPORTED", "field Vec")
	_, err = Structs[struct{ Vec float32 }](itemRows)
	assertFails(t, err, "SHAPE_MISMATCH", "field Vec")
	_, err = Structs[struct{ Vec [3]float32 }](itemRows)
	assertFails(t, err, "SHAPE_MISMATCH", "f32[2,2]")
	_, err = Structs[item](Rows{Keys: NewTensor([]string{"a"}, 2)})
	assertFails(t, err, "SIZE_MISMATCH", "string[2]")
}

func TestAFieldThatNearlyNamesAColumnIsNotLeftZero(t *testing.T) {
	_, err := Structs[struct{ InStock bool }](itemRows)
	assertFails(t, err, "INVALID_ARGUMENT", `tensord:"in_stock"`)
	_, err = Structs[struct {
		InStock bool `tensord:"in_stock,omitempty"`
	}](itemRows)
	assertFails(t, err, "INVALID_ARGUMENT", "without options")
}

func TestRowsThatMakeNoColumnsAreRefused(t *testing.T) {
	for _, c := range []struct {
		rows          any
		reason, words string
	}{
		{nil, "INVALID_ARGUMENT", "slice of structs"},
		{[]*item{nil}, "INVALID_ARGUMENT", "must be a struct"},
		{[]stamp{{}}, "INVALID_ARGUMENT", "no field named Key"},
		{[]struct{ Key, KEY int }{}, "INVALID_ARGUMENT", `two fields for the column "key"`},
		{[]struct{ When time.Time }{}, "DTYPE_UNSUPPORTED", "field When"},
		{[]item{items[0], {}}, "SHAPE_MISMATCH", "field Vec"},
	} {
		_, _, err := columnsOf(c.rows)
		assertFails(t, err, c.reason, c.words)
	}
}
