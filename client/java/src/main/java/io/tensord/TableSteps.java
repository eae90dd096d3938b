package io.tensord;

import io.tensord.v1.Step;
import io.tensord.v1.Table.Function;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Adds work on one table to a {@link Program}, so that it shares that program's snapshot and
 * commit. Each step sees the changes of those before it. The methods are those of {@link Table},
 * but they return the program's values, and give only the columns that are named.
 */
public final class TableSteps {
  private final Program program;
  private final String name;
  private final boolean fetch;

  /** With {@code fetch}, the server sends back every result, under names of its own. */
  TableSteps(Program program, String name, boolean fetch) {
    this.program = program;
    this.name = name;
    this.fetch = fetch;
  }

  /** Adds a {@link Table#upsert}, and returns the number of rows that are new. */
  public Value upsert(Value keys, Map<String, ? extends Value> columns) {
    var op = op(Function.FUNCTION_UPSERT);
    List<Value> inputs = new ArrayList<>(List.of(keys));
    for (var column : columns.entrySet()) {
      op.addColumns(column.getKey());
      inputs.add(column.getValue());
    }
    return add(1, op, inputs, Filter.NONE).get(0);
  }

  /** Adds a {@link Table#delete(Value)}, and returns the number of rows that it removes. */
  public Value delete(Value keys) {
    return add(1, op(Function.FUNCTION_DELETE_ROWS), List.of(keys), Filter.NONE).get(0);
  }

  /** Adds a {@link Table#delete(Filter)}, and returns the number of rows that it removes. */
  public Value delete(Filter filter) {
    return add(1, op(Function.FUNCTION_DELETE_ROWS), List.of(), filter).get(0);
  }

  /** Adds a {@link Table#get}, and returns which keys are found, those keys, and each column. */
  public List<Value> get(Value keys, List<String> columns) {
    var op = giving(columns, op(Function.FUNCTION_GET_ROWS));
    return add(2 + op.getColumnsCount(), op, List.of(keys), Filter.NONE);
  }

  /** Returns the number of rows. */
  public Value count() {
    return count(Filter.NONE);
  }

  /** Returns the number of rows that pass a filter. */
  public Value count(Filter filter) {
    return add(1, op(Function.FUNCTION_COUNT_ROWS), List.of(), filter).get(0);
  }

  /** Adds a {@link Table#scan}, and returns the keys and then each column. */
  public List<Value> scan(Scan scan) {
    var op = giving(scan.columns, op(Function.FUNCTION_SCAN_ROWS));
    op.setLimit(Program.integer(scan.limit));
    List<Value> inputs = scan.after == null ? List.of() : List.of(scan.after);
    return add(1 + op.getColumnsCount(), op, inputs, scan.filter);
  }

  /** Adds a {@link Table#search}, and returns the scores, the keys and then each column. */
  public List<Value> search(Search search) {
    var op = op(Function.FUNCTION_SEARCH).mergeFrom(search.op);
    return add(2 + op.getColumnsCount(), op, List.of(search.query), search.filter);
  }

  /** Adds a {@link Table#setColumn}. */
  public void setColumn(String column, Value values) {
    add(0, op(Function.FUNCTION_SET_COLUMN).setColumn(column), List.of(values), Filter.NONE);
  }

  /** Adds a {@link Table#fillColumn}. */
  public void fillColumn(String column, Value row) {
    var op = op(Function.FUNCTION_SET_COLUMN).setColumn(column).setFill(true);
    add(0, op, List.of(row), Filter.NONE);
  }

  /** Adds a {@link Table#dropColumn}. */
  public void dropColumn(String column) {
    add(0, op(Function.FUNCTION_DROP_COLUMN).setColumn(column), List.of(), Filter.NONE);
  }

  /** Adds a {@link Table#drop}. */
  public void drop() {
    add(0, op(Function.FUNCTION_DROP_TABLE), List.of(), Filter.NONE);
  }

  private io.tensord.v1.Table.Builder op(Function function) {
    return io.tensord.v1.Table.newBuilder().setFunction(function).setName(name).setFetch(fetch);
  }

  /** Null asks for every column, which only a step that fetches can do. */
  private io.tensord.v1.Table.Builder giving(List<String> columns, io.tensord.v1.Table.Builder op) {
    return columns == null ? op.setAllColumns(fetch) : op.addAllColumns(columns);
  }

  private List<Value> add(
      int results, io.tensord.v1.Table.Builder op, List<Value> inputs, Filter filter) {
    op.setWhere(filter.expression).addAllParameters(filter.parameters.keySet());
    List<Value> all = new ArrayList<>(inputs);
    all.addAll(filter.parameters.values());
    return program.apply(results, Step.newBuilder().setTable(op), all.toArray(Value[]::new));
  }
}
