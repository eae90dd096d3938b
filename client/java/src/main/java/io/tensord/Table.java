package io.tensord;

import io.tensord.v1.Dtype;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/**
 * Rows that are found by key, in a {@link Session}. Each column is the stored tensor
 * "TABLE/COLUMN". Keys are given as a {@link Tensor#vector} of strings or of integers.
 *
 * <p>Each call reads one snapshot and makes at most one commit, whatever the size of its values. A
 * table that does not exist has no rows. Thread-safe.
 */
public final class Table {
  private final Session session;
  private final String name;

  Table(Session session, String name) {
    this.session = session;
    this.name = name;
  }

  /**
   * Writes a row for each key, and returns the number of rows that are new. Each value has a row
   * for each key, or is one number or string for all. The last of a repeated key wins, and columns
   * may be left out if no key is new. The first upsert creates the table, and fixes its columns'
   * dtypes and shapes.
   */
  public long upsert(Value keys, Map<String, ? extends Value> columns) {
    return number(steps -> steps.upsert(keys, columns));
  }

  /** Removes the rows that have these keys, and returns their number. */
  public long delete(Value keys) {
    return number(steps -> steps.delete(keys));
  }

  /** Removes the rows that pass a filter, which may not be empty, and returns their number. */
  public long delete(Filter filter) {
    return number(steps -> steps.delete(filter));
  }

  /** Returns the rows that have these keys, with every column. */
  public Lookup get(Value keys) {
    return get(keys, null);
  }

  /** Returns the rows that have these keys, with only these columns or, for null, with all. */
  public Lookup get(Value keys, List<String> columns) {
    return new Lookup(run(steps -> steps.get(keys, columns)));
  }

  /** Returns the number of rows. */
  public long count() {
    return count(Filter.NONE);
  }

  /** Returns the number of rows that pass a filter. */
  public long count(Filter filter) {
    return number(steps -> steps.count(filter));
  }

  /** Returns one page of rows. A page that is shorter than its limit is the last. */
  public Rows scan(Scan scan) {
    return new Rows(run(steps -> steps.scan(scan)));
  }

  /**
   * Returns that page and all that follow it, none of them empty. Each is read when the iterator
   * comes to it, from a snapshot of its own. A row that is in the table throughout appears once.
   */
  public Iterable<Rows> pages(Scan scan) {
    UnaryOperator<Rows> next =
        page -> page.size() < scan.limit ? null : scan(scan.after(lastKey(page)));
    return () ->
        Stream.iterate(scan(scan), Objects::nonNull, next)
            .takeWhile(page -> page.size() > 0)
            .iterator();
  }

  /** Returns the rows that best match a query, exactly; fewer than asked for if fewer pass. */
  public Hits search(Search search) {
    return new Hits(run(steps -> steps.search(search)));
  }

  /**
   * Adds a column, or replaces it. {@code values} has a row for each of the table's, in the order
   * of the stored tensor "TABLE/key", or is one number or string for all.
   */
  public void setColumn(String column, Value values) {
    run(steps -> steps.setColumn(column, values));
  }

  /** Adds a column, or replaces it, with the same value of any shape in every row. */
  public void fillColumn(String column, Value row) {
    run(steps -> steps.fillColumn(column, row));
  }

  /** Removes a column. */
  public void dropColumn(String column) {
    run(steps -> steps.dropColumn(column));
  }

  /** Removes the table, if it exists. */
  public void drop() {
    run(TableSteps::drop);
  }

  private Results run(Consumer<TableSteps> step) {
    Program program = new Program();
    step.accept(new TableSteps(program, name, true));
    return session.execute(program);
  }

  private long number(Consumer<TableSteps> step) {
    return run(step).get(0).toLongArray()[0];
  }

  private static Value lastKey(Rows page) {
    int last = page.size() - 1;
    return page.column("key").dtype() == Dtype.DTYPE_STRING
        ? Value.of(page.stringKeys()[last])
        : Value.of(page.longKeys()[last]);
  }
}
