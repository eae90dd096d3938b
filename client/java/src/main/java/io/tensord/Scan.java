package io.tensord;

import java.util.List;

/**
 * Asks for a page of a {@link Table}'s rows, in the ascending order of their keys: {@code new
 * Scan().where(filter).columns("title").limit(100)}. Immutable.
 */
public final class Scan {
  final Value after; // Null for the first page.
  final long limit;
  final Filter filter;
  final List<String> columns; // Null for all.

  /** Asks for the first 1,000 rows, with every column. */
  public Scan() {
    this(null, 1000, Filter.NONE, null);
  }

  private Scan(Value after, long limit, Filter filter, List<String> columns) {
    this.after = after;
    this.limit = limit;
    this.filter = filter;
    this.columns = columns;
  }

  /** Returns a copy that begins after this key, which need not be in the table. */
  public Scan after(Value key) {
    return new Scan(key, limit, filter, columns);
  }

  /** As {@link #after(Value)}, for keys that are strings. */
  public Scan after(String key) {
    return after(Value.of(key));
  }

  /** As {@link #after(Value)}, for keys that are integers. */
  public Scan after(long key) {
    return after(Value.of(key));
  }

  /** Returns a copy whose page has at most this many rows. */
  public Scan limit(long rows) {
    return new Scan(after, rows, filter, columns);
  }

  /** Returns a copy that gives only the rows that pass the filter. */
  public Scan where(Filter filter) {
    return new Scan(after, limit, filter, columns);
  }

  /** Returns a copy that gives the keys and only these columns. */
  public Scan columns(String... names) {
    return new Scan(after, limit, filter, List.of(names));
  }
}
