package tensord

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	pb "tensord/tensordpb"
)

const keyColumn = "key"

// TableSteps adds steps on one table to a [Program]. Its methods are those of
// [Table], but they give [Local] values, and only the columns that are named. The
// steps take effect in order, and share the program's commit. If a value is of the
// wrong type, executing the program fails.
type TableSteps struct {
	program *Program
	name    string
}

// LocalRows is [Rows] within a program.
type LocalRows struct {
	Keys    Local            // Each row's key.
	Columns map[string]Local // The columns by name.
	Found   Local            // Only from Get.
	Scores  Local            // Only from Search.
}

// Table returns what adds steps on the table of this name.
func (p *Program) Table(name string) TableSteps {
	return TableSteps{p, name}
}

// Upsert adds the step of [Table.Upsert].
func (t TableSteps) Upsert(keys any, columns Columns) (added Local) {
	step := upsert(keys, columns)
	if step.isEmptyBatch() {
		return t.program.local(Int(0))
	}
	return t.add(step, 1)[0]
}

// UpsertStructs adds the step of [Table.UpsertStructs].
func (t TableSteps) UpsertStructs(rows any) (added Local) {
	keys, columns, err := columnsOf(rows)
	t.program.fail(err)
	return t.Upsert(keys, columns)
}

// Delete adds the step of [Table.Delete].
func (t TableSteps) Delete(keys any) (deleted Local) {
	return t.add(deleteRows(keys), 1)[0]
}

// DeleteWhere adds the step of [Table.DeleteWhere].
func (t TableSteps) DeleteWhere(where string, params Params) (deleted Local) {
	return t.add(deleteWhere(where, params), 1)[0]
}

// Count adds the step of [Table.Count].
func (t TableSteps) Count(where string, params Params) Local {
	return t.add(countRows(where, params), 1)[0]
}

// Get adds the step of [Table.Get].
func (t TableSteps) Get(keys any, columns ...string) (rows LocalRows) {
	rows.Columns = t.read(getRows(keys, columns), &rows.Found, &rows.Keys)
	return rows
}

// Scan adds the step of [Table.Scan].
func (t TableSteps) Scan(options ScanOptions) (rows LocalRows) {
	rows.Columns = t.read(scanRows(options), &rows.Keys)
	return rows
}

// Search adds the step of [Table.Search].
func (t TableSteps) Search(column string, query any, options SearchOptions) (rows LocalRows) {
	rows.Columns = t.read(search(column, query, options), &rows.Scores, &rows.Keys)
	return rows
}

// SetColumn adds the step of [Table.SetColumn].
func (t TableSteps) SetColumn(column string, values any) {
	t.add(setColumn(column, values, false), 0)
}

// FillColumn adds the step of [Table.FillColumn].
func (t TableSteps) FillColumn(column string, row any) {
	t.add(setColumn(column, row, true), 0)
}

// DropColumn adds the step of [Table.DropColumn].
func (t TableSteps) DropColumn(column string) {
	t.add(dropColumn(column), 0)
}

// Drop adds the step of [Table.Drop].
func (t TableSteps) Drop() {
	t.add(dropTable(), 0)
}

// add returns the first results of a step.
func (t TableSteps) add(step *tableStep, results int) []Local {
	t.program.fail(step.err)
	step.op.Name = t.name
	return t.program.ApplyN(results, &pb.Step{Op: &pb.Step_Table{Table: step.op}}, step.inputs...)
}

// read adds a step whose results are first, and then the columns that it returns.
func (t TableSteps) read(step *tableStep, first ...*Local) map[string]Local {
	results := t.add(step, len(first)+len(step.op.Columns))
	for i, result := range first {
		*result = results[i]
	}
	columns := map[string]Local{}
	for i, name := range step.op.Columns {
		columns[name] = results[len(first)+i]
	}
	return columns
}

// A tableStep is a step that is not yet in a program.
type tableStep struct {
	op     *pb.Table
	inputs []Value
	err    error // Why an input is missing.
}

func upsert(keys any, columns Columns) *tableStep {
	step := newStep(&pb.Table{Function: pb.Table_FUNCTION_UPSERT}).input("the keys", keys)
	step.op.Columns = step.namedInputs("column", columns)
	return step
}

func deleteRows(keys any) *tableStep {
	return newStep(&pb.Table{Function: pb.Table_FUNCTION_DELETE_ROWS}).input("the keys", keys)
}

func deleteWhere(where string, params Params) *tableStep {
	return newStep(&pb.Table{Function: pb.Table_FUNCTION_DELETE_ROWS}).filter(where, params)
}

func countRows(where string, params Params) *tableStep {
	return newStep(&pb.Table{Function: pb.Table_FUNCTION_COUNT_ROWS}).filter(where, params)
}

func getRows(keys any, columns []string) *tableStep {
	return newStep(&pb.Table{Function: pb.Table_FUNCTION_GET_ROWS, Columns: withoutKey(columns)}).input("the keys", keys)
}

func scanRows(o ScanOptions) *tableStep {
	limit := Integer(int64(cmp.Or(o.Limit, defaultLimit)))
	step := newStep(&pb.Table{Function: pb.Table_FUNCTION_SCAN_ROWS, Limit: limit, Columns: withoutKey(o.Columns)})
	if o.After != nil {
		step.input("the key before the page", o.After)
	}
	return step.filter(o.Where, o.Params)
}

func search(column string, query any, o SearchOptions) *tableStep {
	op := &pb.Table{Function: pb.Table_FUNCTION_SEARCH, Column: column, Metric: o.Metric, Columns: withoutKey(o.Columns)}
	if o.K != 0 {
		op.K = Integer(int64(o.K))
	}
	return newStep(op).input("the query", query).filter(o.Where, o.Params)
}

func setColumn(column string, values any, fill bool) *tableStep {
	op := &pb.Table{Function: pb.Table_FUNCTION_SET_COLUMN, Column: column, Fill: fill}
	return newStep(op).input(fmt.Sprintf("the column %q", column), values)
}

func dropColumn(column string) *tableStep {
	return newStep(&pb.Table{Function: pb.Table_FUNCTION_DROP_COLUMN, Column: column})
}

func dropTable() *tableStep {
	return newStep(&pb.Table{Function: pb.Table_FUNCTION_DROP_TABLE})
}

func newStep(op *pb.Table) *tableStep {
	return &tableStep{op: op}
}

func (s *tableStep) input(what string, x any) *tableStep {
	if value, err := valueOf(what, x); err != nil {
		s.err = cmp.Or(s.err, err)
	} else {
		s.inputs = append(s.inputs, value)
	}
	return s
}

// namedInputs adds values in the order of their names, which it returns.
func (s *tableStep) namedInputs(kind string, values map[string]any) []string {
	names := slices.Sorted(maps.Keys(values))
	for _, name := range names {
		s.input(fmt.Sprintf("the %s %q", kind, name), values[name])
	}
	return names
}

func (s *tableStep) filter(where string, params Params) *tableStep {
	s.op.Where, s.op.Parameters = where, s.namedInputs("parameter", params)
	return s
}

// isEmptyBatch reports whether an upsert has no rows, and a column whose width is
// unknown for lack of them. The server would take that width for 0.
func (s *tableStep) isEmptyBatch() bool {
	if s.err != nil {
		return false
	}
	keys, _ := s.inputs[0].(Tensor)
	return slices.Equal(keys.shape, []int64{0}) && slices.ContainsFunc(s.inputs[1:], func(v Value) bool {
		column, _ := v.(Tensor)
		return len(column.shape) > 1 && column.shape[0] == 0 && slices.Contains(column.shape[1:], 0)
	})
}

// withoutKey lets a caller name the key, which every read gives anyway.
func withoutKey(columns []string) []string {
	return slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return name == keyColumn })
}
