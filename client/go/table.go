package tensord

import (
	"cmp"
	"context"
	"iter"

	pb "tensord/tensordpb"
)

// Table is stored tensors named "TABLE/COLUMN", whose rows are found by key. Each
// method is atomic. To share a commit with other work, use [Program.Table].
//
// Keys, columns, queries and parameters are Go values: a number, a bool or a
// string, slices or arrays of those to any depth, or any [Value]. They may have any
// size. An int or a float64 on its own is weak, like an [Int] or a [Float]. Keys are
// a slice of strings or of integers.
//
// A filter is an expression over the columns and its [Params] that is true for the
// rows to keep, such as "price < most and isin(brand, brands)".
type Table struct {
	session *Session
	name    string
}

// Columns holds Go values by column: a row for each key, or one number or string for all.
type Columns = map[string]any

// Params holds the Go values that a filter names. They are never read as text.
type Params = map[string]any

// Metric says how a search scores a row.
type Metric = pb.Table_Metric

// The metrics.
const (
	Dot    = pb.Table_METRIC_DOT    // The dot product. The largest is best.
	Cosine = pb.Table_METRIC_COSINE // The cosine of the angle. The largest is best.
	L2     = pb.Table_METRIC_L2     // The Euclidean distance. The smallest is best.
)

// SearchOptions says which rows a search gives.
type SearchOptions struct {
	K       int      // The most rows for each query. By default 10.
	Metric  Metric   // By default Dot.
	Where   string   // A filter. By default every row passes.
	Params  Params   // The filter's parameters.
	Columns []string // What to give beside keys and scores. By default nothing.
}

// ScanOptions says which rows a page holds.
type ScanOptions struct {
	After   any      // The key before the page. By default it begins with the first.
	Limit   int      // The most rows. By default 1,000.
	Where   string   // A filter. By default every row passes.
	Params  Params   // The filter's parameters.
	Columns []string // By default all of them. For none, name only "key".
}

const defaultLimit = 1000

// Table returns the table of this name, without a call. Until its first upsert it
// does not exist, and has no rows.
func (s *Session) Table(name string) Table {
	return Table{s, name}
}

// Upsert writes a row for each key, and returns the number of rows that are new.
// The last of a repeated key wins. Columns can be left out if no key is new. The
// first upsert creates the table, with the dtypes and shapes of its values.
func (t Table) Upsert(ctx context.Context, keys any, columns Columns) (added int, err error) {
	step := upsert(keys, columns)
	if step.isEmptyBatch() {
		return 0, nil
	}
	return t.number(ctx, step)
}

// UpsertStructs is [Table.Upsert] for a slice of structs, whose fields are as in [Structs].
func (t Table) UpsertStructs(ctx context.Context, rows any) (added int, err error) {
	keys, columns, err := columnsOf(rows)
	if err != nil {
		return 0, err
	}
	return t.Upsert(ctx, keys, columns)
}

// Delete removes the rows that have these keys, and returns their number.
func (t Table) Delete(ctx context.Context, keys any) (deleted int, err error) {
	return t.number(ctx, deleteRows(keys))
}

// DeleteWhere removes the rows that pass a filter, which may not be empty, and returns their number.
func (t Table) DeleteWhere(ctx context.Context, where string, params Params) (deleted int, err error) {
	return t.number(ctx, deleteWhere(where, params))
}

// Count returns the number of rows that pass a filter, or of all if it is empty.
func (t Table) Count(ctx context.Context, where string, params Params) (int, error) {
	return t.number(ctx, countRows(where, params))
}

// Get returns the rows of those keys that have one, in the order asked. By default
// it gives all columns; for none, name only "key".
func (t Table) Get(ctx context.Context, keys any, columns ...string) (Rows, error) {
	return t.rows(ctx, getRows(keys, columns), len(columns) == 0)
}

// Scan returns one page of rows, in the order of their keys.
func (t Table) Scan(ctx context.Context, options ScanOptions) (Rows, error) {
	return t.rows(ctx, scanRows(options), len(options.Columns) == 0)
}

// Pages yields each page that has rows, or ends with an error. Each page is its own
// snapshot, and a row that is in the table throughout comes exactly once.
func (t Table) Pages(ctx context.Context, options ScanOptions) iter.Seq2[Rows, error] {
	return func(yield func(Rows, error) bool) {
		for next := options; ; {
			page, err := t.Scan(ctx, next)
			if err == nil && page.Len() == 0 {
				return
			}
			if !yield(page, err) || err != nil || page.Len() < cmp.Or(next.Limit, defaultLimit) {
				return
			}
			next.After = lastKey(page.Keys)
		}
	}
}

// Search returns the rows whose vectors in a column best match a query, best first.
// It is exact, and gives fewer than K rows if fewer pass the filter. The query is a
// vector, or a matrix that has one in each row.
func (t Table) Search(ctx context.Context, column string, query any, options SearchOptions) (Rows, error) {
	return t.rows(ctx, search(column, query, options), false)
}

// SetColumn adds a column, or replaces it. values is one number or string for all
// rows, or has a row for each, in the present order of the tensor "TABLE/key".
func (t Table) SetColumn(ctx context.Context, column string, values any) error {
	_, err := t.execute(ctx, setColumn(column, values, false))
	return err
}

// FillColumn is [Table.SetColumn] with one row, such as a vector, that every key gets.
func (t Table) FillColumn(ctx context.Context, column string, row any) error {
	_, err := t.execute(ctx, setColumn(column, row, true))
	return err
}

// DropColumn removes a column.
func (t Table) DropColumn(ctx context.Context, column string) error {
	_, err := t.execute(ctx, dropColumn(column))
	return err
}

// Drop removes the table, if it exists.
func (t Table) Drop(ctx context.Context) error {
	_, err := t.execute(ctx, dropTable())
	return err
}

func (t Table) execute(ctx context.Context, step *tableStep) (Results, error) {
	var p Program
	step.op.Fetch = true
	p.Table(t.name).add(step, 0)
	return t.session.Execute(ctx, &p)
}

func (t Table) number(ctx context.Context, step *tableStep) (int, error) {
	results, err := t.execute(ctx, step)
	if err != nil {
		return 0, err
	}
	numbers, err := Elements[int64](results.Values[0])
	if err != nil {
		return 0, err
	}
	return int(numbers[0]), nil
}

func (t Table) rows(ctx context.Context, step *tableStep, allColumns bool) (Rows, error) {
	step.op.AllColumns = allColumns
	results, err := t.execute(ctx, step)
	if err != nil {
		return Rows{}, err
	}
	return rowsOf(t.name, results)
}

func lastKey(keys Tensor) Value {
	if numbers, err := Elements[int64](keys); err == nil {
		return Int(numbers[len(numbers)-1])
	}
	texts := decodeStrings(keys.data)
	return String(texts[len(texts)-1])
}
