use crate::table_steps::Step;
use crate::{Dtype, Filter, Program, Result, Results, Rows, Scan, Search, Session, Value};

/// Stored tensors named `TABLE/COLUMN`, whose rows are found by key. Each method is atomic, and its
/// values may have any size. Keys are a vector of strings or of integers. To share a commit with
/// other work, use [`Program::table`].
///
/// ```no_run
/// # use tensord::{Filter, Metric, Search};
/// # async fn shop(session: tensord::Session) -> tensord::Result<()> {
/// let products = session.table("products");
/// let columns = [("vec", [[1f32, 0.], [0.6, 0.8]].into()), ("price", [9.5, 24.].into())];
/// products.upsert(["mug", "lamp"], &columns).await?;
///
/// let cheap = Filter::new("price < most").with("most", 20);
/// let search = Search::new("vec", [0f32, 1.]).metric(Metric::Cosine).filter(cheap);
/// assert_eq!(products.search(search).await?.keys.to_strings()?, ["mug"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    session: Session,
    name: String,
}

impl Session {
    /// The table of this name. Until its first upsert it does not exist, and has no rows.
    pub fn table(&self, name: &str) -> Table {
        Table { session: self.clone(), name: name.into() }
    }
}

impl Table {
    /// Writes a row for each key, and returns the number of rows that are new. A column's value has
    /// a row for each key, or is one number or string for all. The last of a repeated key wins.
    /// Columns can be left out if no key is new. The first upsert creates the table, with the
    /// dtypes and shapes of its values.
    pub async fn upsert(&self, keys: impl Into<Value>, columns: &[(&str, Value)]) -> Result<usize> {
        self.number(Step::upsert(keys.into(), columns)).await
    }

    /// Removes the rows that have these keys, and returns their number.
    pub async fn delete(&self, keys: impl Into<Value>) -> Result<usize> {
        self.number(Step::delete(keys.into())).await
    }

    /// Removes the rows that pass a filter, which may not be empty, and returns their number.
    pub async fn delete_where(&self, filter: impl Into<Filter>) -> Result<usize> {
        self.number(Step::delete_where(filter.into())).await
    }

    /// Returns the number of rows.
    pub async fn count(&self) -> Result<usize> {
        self.count_where(Filter::default()).await
    }

    /// Returns the number of rows that pass a filter.
    pub async fn count_where(&self, filter: impl Into<Filter>) -> Result<usize> {
        self.number(Step::count(filter.into())).await
    }

    /// Returns the rows of those keys that have one, in the order asked, with all columns.
    pub async fn get(&self, keys: impl Into<Value>) -> Result<Rows> {
        self.rows(Step::get(keys.into(), &[]), true).await
    }

    /// The same with only these columns.
    pub async fn get_columns(&self, keys: impl Into<Value>, columns: &[&str]) -> Result<Rows> {
        self.rows(Step::get(keys.into(), columns), false).await
    }

    /// Returns one page of rows, in the order of their keys.
    pub async fn scan(&self, scan: Scan) -> Result<Rows> {
        let all_columns = scan.columns.is_none();
        self.rows(scan.into(), all_columns).await
    }

    /// Reads one page after another. Each is its own snapshot, and a row that is in the table
    /// throughout comes exactly once.
    pub fn pages(&self, scan: Scan) -> Pages {
        Pages { table: self.clone(), next: Some(scan) }
    }

    /// Returns the rows whose vectors best match a query, best first. It is exact, and gives fewer
    /// than `k` rows if fewer pass the filter.
    pub async fn search(&self, search: Search) -> Result<Rows> {
        self.rows(search.into(), false).await
    }

    /// Adds a column, or replaces it. `values` is one number or string for all rows, or has a row
    /// for each, in the present order of the tensor `TABLE/key`.
    pub async fn set_column(&self, column: &str, values: impl Into<Value>) -> Result<()> {
        self.execute(Step::set_column(column, values.into(), false)).await.map(drop)
    }

    /// The same with one row, such as a vector, that every key gets.
    pub async fn fill_column(&self, column: &str, row: impl Into<Value>) -> Result<()> {
        self.execute(Step::set_column(column, row.into(), true)).await.map(drop)
    }

    /// Removes a column.
    pub async fn drop_column(&self, column: &str) -> Result<()> {
        self.execute(Step::drop_column(column)).await.map(drop)
    }

    /// Removes the table, if it exists.
    pub async fn drop_table(&self) -> Result<()> {
        self.execute(Step::drop_table()).await.map(drop)
    }

    async fn execute(&self, mut step: Step) -> Result<Results> {
        let mut program = Program::new();
        step.op.fetch = true;
        program.table(&self.name).add(step, 0);
        self.session.execute(&program).await
    }

    async fn number(&self, step: Step) -> Result<usize> {
        Ok(self.execute(step).await?[0].to_vec::<i64>()?[0] as usize)
    }

    async fn rows(&self, mut step: Step, all_columns: bool) -> Result<Rows> {
        step.op.all_columns = all_columns;
        Rows::from_results(&self.name, self.execute(step).await?)
    }
}

/// The pages of a scan: `while let Some(rows) = pages.next_page().await? { ... }`.
#[derive(Clone, Debug)]
pub struct Pages {
    table: Table,
    /// `None` after the last page.
    next: Option<Scan>,
}

impl Pages {
    /// Returns the next page that has rows. If it fails or is dropped, the next call reads the
    /// same page.
    pub async fn next_page(&mut self) -> Result<Option<Rows>> {
        let Some(scan) = self.next.clone() else { return Ok(None) };
        let rows = self.table.scan(scan.clone()).await?;
        let last: Option<Value> = match rows.keys.dtype() {
            Dtype::String => rows.keys.to_strings()?.pop().map(Into::into),
            _ => rows.keys.to_vec::<i64>()?.pop().map(Into::into),
        };
        self.next = last.filter(|_| rows.len() == scan.limit).map(|key| scan.after(key));
        Ok((!rows.is_empty()).then_some(rows))
    }
}
