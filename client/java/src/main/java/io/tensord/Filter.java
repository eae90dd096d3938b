package io.tensord;

import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Chooses rows of a {@link Table}: {@code Filter.of("price < most").with("most", 30)}. A name in
 * the expression is a parameter, or else a column. Parameters travel as values, and never become
 * part of the text. Immutable.
 */
public final class Filter {
  static final Filter NONE = of("");

  final String expression;
  final Map<String, Value> parameters;

  private Filter(String expression, Map<String, Value> parameters) {
    this.expression = expression;
    this.parameters = parameters;
  }

  /** Returns the filter that passes the rows for which the expression is true; all if empty. */
  public static Filter of(String expression) {
    return new Filter(expression, Map.of());
  }

  /** Returns a copy with a parameter, such as a {@link Tensor#vector} for {@code isin}. */
  public Filter with(String name, Value value) {
    Map<String, Value> more = new LinkedHashMap<>(parameters);
    more.put(name, value);
    return new Filter(expression, more);
  }

  /** Returns a copy with a parameter that is a string. */
  public Filter with(String name, String text) {
    return with(name, Value.of(text));
  }

  /** Returns a copy with a parameter that is a weak integer. */
  public Filter with(String name, long number) {
    return with(name, Value.of(number));
  }

  /** Returns a copy with a parameter that is a weak real number. */
  public Filter with(String name, double number) {
    return with(name, Value.of(number));
  }

  /** Returns a copy with a parameter that is a weak truth value. */
  public Filter with(String name, boolean truth) {
    return with(name, Value.of(truth));
  }
}
