use std::collections::HashMap;
use std::ops::Index;

use crate::{Error, Result, Results, Tensor};

/// What was read from a table, all from one snapshot: [`Tensor`]s, or within a program
/// [`Value`](crate::Value)s. `rows["price"]` is a column. After a search for a matrix of queries,
/// each has a first axis for the queries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rows<T = Tensor> {
    /// Each row's key, as a string or an `i64`.
    pub keys: T,
    /// The columns by name, each with a row for each key.
    pub columns: HashMap<String, T>,
    /// After a get: whether each key that was asked for has a row.
    pub found: Option<T>,
    /// After a search: each row's score.
    pub scores: Option<T>,
}

impl Rows {
    /// The number of rows, for all queries together.
    pub fn len(&self) -> usize {
        self.keys.shape().iter().product::<i64>() as usize
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Reads the results of a step on the table of this name.
    pub(crate) fn from_results(table: &str, mut results: Results) -> Result<Self> {
        let prefix = format!("{table}/");
        let column =
            |(name, tensor): (String, _)| Some((name.strip_prefix(&prefix)?.into(), tensor));
        let mut columns: HashMap<String, _> =
            results.ordered.into_iter().filter_map(column).collect();
        let keys = columns.remove("key").ok_or_else(|| Error::invalid("the reply has no keys"))?;
        let (found, scores) = (results.tensors.remove("found"), results.tensors.remove("score"));
        Ok(Self { keys, columns, found, scores })
    }
}

/// Panics unless the name is `key`, or that of a column which was read.
impl<T> Index<&str> for Rows<T> {
    type Output = T;

    fn index(&self, column: &str) -> &T {
        if column == "key" {
            return &self.keys;
        }
        self.columns.get(column).unwrap_or_else(|| panic!("the column {column:?} was not read"))
    }
}
