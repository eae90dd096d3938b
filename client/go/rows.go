package tensord

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Rows is what was read from a [Table], all from one snapshot. Use [Structs] to
// read it by row, or [Elements] to read it by column. After a search for a matrix
// of queries, each tensor has a first axis for the queries.
type Rows struct {
	// Keys holds each row's key, as a string or an int64.
	Keys Tensor
	// Columns holds the columns by name, each with a row for each key.
	Columns map[string]Tensor
	// Found says, after [Table.Get], whether each key that was asked for has a row.
	Found []bool
	// Scores holds, after [Table.Search], each row's score.
	Scores Tensor
}

// Len returns the number of rows, for all queries together.
func (r Rows) Len() int {
	if len(r.Keys.shape) == 0 {
		return 0
	}
	return max(0, elementCount(r.Keys.shape))
}

// Structs returns a struct for each row, query after query.
//
// Each exported field stands for the column that has its name in lower case, or
// the name in a tag such as `tensord:"in_stock"`. The tag "-" leaves a field out,
// and the fields of an embedded struct count as the outer one's. The name "key" is
// the key, and "score" is a search's score unless a column of that name was read.
//
// A field keeps its zero value if its column was not read, but one that nearly has
// a column's name, as InStock has that of in_stock, is an error. A field must be of
// its column's dtype, where an int is an i64, in a slice or an array for each axis
// of a row: a []float32 holds a vector of f32. Nothing is converted.
func Structs[T any](rows Rows) ([]T, error) {
	fields, err := fieldsOf(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	structs := make([]T, rows.Len())
	for _, f := range fields {
		column, ok := rows.column(f.column)
		if name := rows.nearColumn(f.column, fields); !ok && name != "" {
			return nil, invalid("INVALID_ARGUMENT", "%v stands for the column %q; for %q, tag it `tensord:%[3]q`", f, f.column, name)
		}
		if ok && len(structs) > 0 {
			if err := unstack(f.String(), column, len(rows.Keys.shape), f.Type, len(structs), f.in(reflect.ValueOf(structs))); err != nil {
				return nil, err
			}
		}
	}
	return structs, nil
}

func (r Rows) column(name string) (Tensor, bool) {
	column, ok := r.Columns[name]
	switch {
	case name == keyColumn:
		return r.Keys, true
	case name == "score" && !ok:
		return r.Scores, r.Scores.dtype != 0
	}
	return column, ok
}

// nearColumn returns a column that no field takes, and that differs from name
// only in case and in what separates words; or "".
func (r Rows) nearColumn(name string, fields []field) string {
	letters := strings.NewReplacer("_", "", "-", "", " ", "").Replace
	for column := range r.Columns {
		taken := slices.ContainsFunc(fields, func(f field) bool { return f.column == column })
		if !taken && strings.EqualFold(letters(column), letters(name)) {
			return column
		}
	}
	return ""
}

// rowsOf reads the results of a step on the table of this name.
func rowsOf(table string, results Results) (rows Rows, err error) {
	rows = Rows{Keys: results.Tensors[table+"/"+keyColumn], Columns: map[string]Tensor{}, Scores: results.Tensors["score"]}
	for name, tensor := range results.Tensors {
		if column, ok := strings.CutPrefix(name, table+"/"); ok && column != keyColumn {
			rows.Columns[column] = tensor
		}
	}
	if found, ok := results.Tensors["found"]; ok {
		rows.Found, err = Elements[bool](found)
	}
	return rows, err
}

// columnsOf is the reverse of [Structs].
func columnsOf(structs any) (keys any, columns Columns, err error) {
	slice := reflect.ValueOf(structs)
	if slice.Kind() != reflect.Slice {
		return nil, nil, invalid("INVALID_ARGUMENT", "rows must be a slice of structs, not %T", structs)
	}
	fields, err := fieldsOf(slice.Type().Elem())
	if err != nil {
		return nil, nil, err
	}
	columns = Columns{}
	for _, f := range fields {
		if columns[f.column], err = stack(f.String(), f.Type, slice.Len(), f.in(slice)); err != nil {
			return nil, nil, err
		}
	}
	keys, ok := columns[keyColumn]
	if !ok {
		return nil, nil, invalid("INVALID_ARGUMENT", "%v has no field named Key or tagged `tensord:\"key\"`", slice.Type().Elem())
	}
	delete(columns, keyColumn)
	return keys, columns, nil
}

// A field is the part of a struct that stands for a column.
type field struct {
	reflect.StructField
	column string
}

func (f field) String() string { return "the field " + f.Name }

// in returns a function that finds the field in each struct of a slice.
func (f field) in(structs reflect.Value) func(int) reflect.Value {
	return func(i int) reflect.Value { return structs.Index(i).FieldByIndex(f.Index) }
}

func fieldsOf(t reflect.Type) ([]field, error) {
	if t.Kind() != reflect.Struct {
		return nil, invalid("INVALID_ARGUMENT", "a row must be a struct, not %v", t)
	}
	fields, taken := appendFields(nil, t, nil), map[string]bool{}
	for _, f := range fields {
		if taken[f.column] {
			return nil, invalid("INVALID_ARGUMENT", "%v has two fields for the column %q", t, f.column)
		}
		if strings.Contains(f.column, ",") {
			return nil, invalid("INVALID_ARGUMENT", "the tag of %v is a column's name alone, without options: %q", f, f.column)
		}
		taken[f.column] = true
	}
	return fields, nil
}

// appendFields adds the fields of a struct that is embedded at path.
func appendFields(fields []field, t reflect.Type, path []int) []field {
	for f := range t.Fields() {
		f.Index = slices.Concat(path, f.Index)
		switch tag := f.Tag.Get("tensord"); {
		case tag == "-":
		case f.Anonymous && f.Type.Kind() == reflect.Struct:
			fields = appendFields(fields, f.Type, f.Index)
		case f.IsExported():
			fields = append(fields, field{f, cmp.Or(tag, strings.ToLower(f.Name))})
		}
	}
	return fields
}
