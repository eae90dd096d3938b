package io.tensord;

import static io.tensord.TensordException.invalid;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** Rows of a {@link Table}, all from one snapshot, with a tensor for each column. Immutable. */
public sealed class Rows permits Lookup, Hits {
  private final Map<String, Tensor> columns = new LinkedHashMap<>();

  /** Takes the results that are named "TABLE/COLUMN". Only a table's name can have a "/". */
  Rows(Results results) {
    for (var result : results.tensors().entrySet()) {
      int slash = result.getKey().lastIndexOf('/');
      if (slash >= 0) {
        columns.put(result.getKey().substring(slash + 1), result.getValue());
      }
    }
  }

  /** Returns the number of rows. */
  public int size() {
    return column("key").size();
  }

  /** Copies out the keys of a table whose keys are strings. */
  public String[] stringKeys() {
    return size() == 0 ? new String[0] : column("key").toStringArray();
  }

  /** Copies out the keys of a table whose keys are integers. */
  public long[] longKeys() {
    return size() == 0 ? new long[0] : column("key").toLongArray();
  }

  /** Returns a column, and throws if it was not asked for. */
  public Tensor column(String name) {
    if (!columns.containsKey(name)) {
      throw invalid("COLUMN_NOT_FOUND", "the rows have no column '" + name + "'");
    }
    return columns.get(name);
  }

  /** Returns the columns by name, beginning with "key". */
  public Map<String, Tensor> columns() {
    return Collections.unmodifiableMap(columns);
  }

  /** Returns each column's dtype and shape: "{key=string[2], price=f64[2]}". */
  @Override
  public String toString() {
    return columns.toString();
  }
}
