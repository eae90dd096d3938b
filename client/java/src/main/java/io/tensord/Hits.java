package io.tensord;

/**
 * The rows that {@link Table#search} found, best first. A matrix of queries gives the scores and
 * each column a first axis for the queries, so arrays of them hold one query's rows after another.
 */
public final class Hits extends Rows {
  private final Tensor scores;

  Hits(Results results) {
    super(results);
    scores = results.get("score");
  }

  /** Returns each row's score. */
  public Tensor scores() {
    return scores;
  }
}
