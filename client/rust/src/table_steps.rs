use crate::v1::{self, table::Function};
use crate::{Metric, Op, Program, Rows, Value};

/// An expression over a table's columns that is true for the rows to keep:
/// `Filter::new("price < most").with("most", 30)`. The default passes every row.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    expression: String,
    parameters: Vec<(String, Value)>,
}

impl Filter {
    /// A name in the expression is a parameter, or else a column.
    pub fn new(expression: &str) -> Self {
        Self { expression: expression.into(), parameters: Vec::new() }
    }

    /// Adds a parameter, whose value is never read as text. A slice suits `isin`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }
}

impl From<&str> for Filter {
    fn from(expression: &str) -> Self {
        Self::new(expression)
    }
}

/// Which rows a page holds.
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan {
    after: Option<Value>,
    filter: Filter,
    pub(crate) limit: usize,
    pub(crate) columns: Option<Vec<String>>,
}

impl Scan {
    /// The first 1,000 rows, with all columns.
    pub fn new() -> Self {
        Self { after: None, filter: Filter::default(), limit: 1000, columns: None }
    }

    /// Begins after this key, which need not have a row.
    pub fn after(self, key: impl Into<Value>) -> Self {
        Self { after: Some(key.into()), ..self }
    }

    /// Gives at most this many rows.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Gives only the rows that pass.
    pub fn filter(self, filter: impl Into<Filter>) -> Self {
        Self { filter: filter.into(), ..self }
    }

    /// Gives only these columns beside the keys.
    pub fn columns(self, columns: &[&str]) -> Self {
        Self { columns: Some(names(columns)), ..self }
    }
}

impl Default for Scan {
    fn default() -> Self {
        Self::new()
    }
}

/// Which rows a search gives.
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    step: Step,
    filter: Filter,
}

impl Search {
    /// The keys and scores of the 10 rows whose vectors in `column` have the largest dot product
    /// with the query. That is a vector, or a matrix that has one in each row.
    pub fn new(column: &str, query: impl Into<Value>) -> Self {
        let mut step = Step::new(Function::Search, [query.into()]);
        step.op.column = column.into();
        Self { step, filter: Filter::default() }
    }

    /// Gives at most this many rows for each query.
    pub fn k(mut self, k: usize) -> Self {
        self.step.op.k = Some(integer(k));
        self
    }

    /// Scores the rows in this way.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.step.op.set_metric(metric);
        self
    }

    /// Searches only the rows that pass.
    pub fn filter(self, filter: impl Into<Filter>) -> Self {
        Self { filter: filter.into(), ..self }
    }

    /// Gives these columns too.
    pub fn columns(mut self, columns: &[&str]) -> Self {
        self.step.op.columns = names(columns);
        self
    }
}

/// Adds steps on one table to a [`Program`]. Its methods are those of [`Table`](crate::Table), but
/// they give [`Value`]s, and only the columns that are named. The steps take effect in order, and
/// share the program's commit.
#[derive(Debug)]
pub struct TableSteps<'a> {
    program: &'a mut Program,
    name: &'a str,
}

impl Program {
    /// What adds steps on the table of this name.
    pub fn table<'a>(&'a mut self, name: &'a str) -> TableSteps<'a> {
        TableSteps { program: self, name }
    }
}

impl TableSteps<'_> {
    /// Writes a row for each key, and gives the number of rows that are new.
    pub fn upsert(&mut self, keys: impl Into<Value>, columns: &[(&str, Value)]) -> Value {
        self.add(Step::upsert(keys.into(), columns), 1).remove(0)
    }

    /// Removes the rows that have these keys, and gives their number.
    pub fn delete(&mut self, keys: impl Into<Value>) -> Value {
        self.add(Step::delete(keys.into()), 1).remove(0)
    }

    /// Removes the rows that pass a filter, and gives their number.
    pub fn delete_where(&mut self, filter: impl Into<Filter>) -> Value {
        self.add(Step::delete_where(filter.into()), 1).remove(0)
    }

    /// Gives the number of rows.
    pub fn count(&mut self) -> Value {
        self.count_where(Filter::default())
    }

    /// Gives the number of rows that pass a filter.
    pub fn count_where(&mut self, filter: impl Into<Filter>) -> Value {
        self.add(Step::count(filter.into()), 1).remove(0)
    }

    /// Gives the rows of those keys that have one.
    pub fn get_columns(&mut self, keys: impl Into<Value>, columns: &[&str]) -> Rows<Value> {
        let (found, rows) = self.read(Step::get(keys.into(), columns), 1);
        Rows { found, ..rows }
    }

    /// Gives one page of rows.
    pub fn scan(&mut self, scan: Scan) -> Rows<Value> {
        self.read(scan.into(), 0).1
    }

    /// Gives the rows whose vectors best match a query.
    pub fn search(&mut self, search: Search) -> Rows<Value> {
        let (scores, rows) = self.read(search.into(), 1);
        Rows { scores, ..rows }
    }

    /// Adds a column, or replaces it.
    pub fn set_column(&mut self, column: &str, values: impl Into<Value>) {
        self.add(Step::set_column(column, values.into(), false), 0);
    }

    /// The same with one row that every key gets.
    pub fn fill_column(&mut self, column: &str, row: impl Into<Value>) {
        self.add(Step::set_column(column, row.into(), true), 0);
    }

    /// Removes a column.
    pub fn drop_column(&mut self, column: &str) {
        self.add(Step::drop_column(column), 0);
    }

    /// Removes the table, if it exists.
    pub fn drop_table(&mut self) {
        self.add(Step::drop_table(), 0);
    }

    /// Adds a step, and returns its first `results`.
    pub(crate) fn add(&mut self, Step { op, inputs }: Step, results: usize) -> Vec<Value> {
        self.program.push(Op::Table(v1::Table { name: self.name.into(), ..op }), inputs, results)
    }

    /// Adds a step whose keys are its result at `keys_at`, and returns any result before them.
    fn read(&mut self, step: Step, keys_at: usize) -> (Option<Value>, Rows<Value>) {
        let names = step.op.columns.clone();
        let mut results = self.add(step, keys_at + 1 + names.len());
        let columns = names.into_iter().zip(results.split_off(keys_at + 1)).collect();
        let rows = Rows { keys: results.remove(keys_at), columns, found: None, scores: None };
        (results.pop(), rows)
    }
}

/// A step that is not yet in a program.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub op: v1::Table,
    inputs: Vec<Value>,
}

impl Step {
    pub fn upsert(keys: Value, columns: &[(&str, Value)]) -> Self {
        let mut step = Self::new(Function::Upsert, [keys]);
        step.op.columns = columns.iter().map(|(name, _)| name.to_string()).collect();
        step.inputs.extend(columns.iter().map(|(_, values)| values.clone()));
        step
    }

    pub fn delete(keys: Value) -> Self {
        Self::new(Function::DeleteRows, [keys])
    }

    pub fn delete_where(filter: Filter) -> Self {
        Self::new(Function::DeleteRows, []).filter(filter)
    }

    pub fn count(filter: Filter) -> Self {
        Self::new(Function::CountRows, []).filter(filter)
    }

    pub fn get(keys: Value, columns: &[&str]) -> Self {
        let mut step = Self::new(Function::GetRows, [keys]);
        step.op.columns = names(columns);
        step
    }

    pub fn set_column(column: &str, values: Value, fill: bool) -> Self {
        let mut step = Self::new(Function::SetColumn, [values]);
        (step.op.column, step.op.fill) = (column.into(), fill);
        step
    }

    pub fn drop_column(column: &str) -> Self {
        let mut step = Self::new(Function::DropColumn, []);
        step.op.column = column.into();
        step
    }

    pub fn drop_table() -> Self {
        Self::new(Function::DropTable, [])
    }

    fn new(function: Function, inputs: impl IntoIterator<Item = Value>) -> Self {
        let op = v1::Table { function: function.into(), ..Default::default() };
        Self { op, inputs: inputs.into_iter().collect() }
    }

    fn filter(mut self, filter: Filter) -> Self {
        self.op.r#where = filter.expression;
        for (name, value) in filter.parameters {
            self.op.parameters.push(name);
            self.inputs.push(value);
        }
        self
    }
}

impl From<Scan> for Step {
    fn from(Scan { after, filter, limit, columns }: Scan) -> Self {
        let mut step = Self::new(Function::ScanRows, after).filter(filter);
        (step.op.limit, step.op.columns) = (Some(integer(limit)), columns.unwrap_or_default());
        step
    }
}

impl From<Search> for Step {
    fn from(Search { step, filter }: Search) -> Self {
        step.filter(filter)
    }
}

/// Lets a caller name the key, which every read gives anyway.
fn names(columns: &[&str]) -> Vec<String> {
    columns.iter().filter(|&&name| name != "key").map(ToString::to_string).collect()
}

/// No table has more rows than this can count.
fn integer(rows: usize) -> v1::Integer {
    i64::try_from(rows).unwrap_or(i64::MAX).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_the_results_of_their_step_in_order() {
        let mut program = Program::new();
        let mut table = program.table("t");
        let got = table.get_columns(["a"], &["y", "key", "x"]);
        let page = table.scan(Scan::new().columns(&["x"]));
        let hits = table.search(Search::new("vec", vec![1f32]).columns(&["x"]));
        let expected = [
            vec![got.found.as_ref().unwrap(), &got.keys, &got["y"], &got["x"]],
            vec![&page["key"], &page["x"]],
            vec![hits.scores.as_ref().unwrap(), &hits.keys, &hits["x"]],
        ];
        let local = |value: &Value| v1::Operand::from(value.clone()).source.unwrap();
        for (step, results) in program.to_request().program.unwrap().steps.into_iter().zip(expected)
        {
            let outputs: Vec<_> =
                step.outputs.into_iter().map(v1::operand::Source::Local).collect();
            assert_eq!(outputs, results.into_iter().map(local).collect::<Vec<_>>());
        }
    }
}
