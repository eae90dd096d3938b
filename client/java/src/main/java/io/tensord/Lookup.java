package io.tensord;

/** The rows that {@link Table#get} found, in the order in which their keys were given. */
public final class Lookup extends Rows {
  private final Tensor found;

  Lookup(Results results) {
    super(results);
    found = results.get("found");
  }

  /** Returns, for each key that was given, whether the table has it. */
  public boolean[] found() {
    return found.toBooleanArray();
  }
}
