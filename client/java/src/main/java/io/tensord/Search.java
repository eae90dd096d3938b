package io.tensord;

import io.tensord.v1.Table.Metric;
import java.util.List;

/**
 * Asks for the rows of a {@link Table} whose vectors best match a query: {@code new Search("vec",
 * query).limit(5).where(filter).columns("title")}. Immutable.
 */
public final class Search {
  final io.tensord.v1.Table op;
  final Value query;
  final Filter filter;

  /**
   * Asks for the scores and keys of the 10 rows of {@code column} that have the largest dot
   * products with {@code query}, which is a vector, or a matrix with a query in each row.
   */
  public Search(String column, Value query) {
    this(io.tensord.v1.Table.newBuilder().setColumn(column), query, Filter.NONE);
  }

  private Search(io.tensord.v1.Table.Builder op, Value query, Filter filter) {
    this.op = op.build();
    this.query = query;
    this.filter = filter;
  }

  /** Returns a copy that gives at most this many rows for each query: the search's k. */
  public Search limit(long rows) {
    return new Search(op.toBuilder().setK(Program.integer(rows)), query, filter);
  }

  /** Returns a copy that scores rows in this way. */
  public Search metric(Metric metric) {
    return new Search(op.toBuilder().setMetric(metric), query, filter);
  }

  /** Returns a copy that considers only the rows that pass the filter. */
  public Search where(Filter filter) {
    return new Search(op.toBuilder(), query, filter);
  }

  /** Returns a copy that gives these columns too. */
  public Search columns(String... names) {
    return new Search(op.toBuilder().clearColumns().addAllColumns(List.of(names)), query, filter);
  }
}
