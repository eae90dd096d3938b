package io.tensord;

import io.tensord.v1.Declaration;
import io.tensord.v1.ExecuteResponse;
import io.tensord.v1.Result;
import io.tensord.v1.StepWarning;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * What a program gave.
 *
 * @param values the results in order
 * @param names their names in the same order; that of a text's result is its expression
 * @param tensors the same results by name
 * @param version the number of the commit, or 0 if the program wrote nothing
 * @param alreadyApplied whether a program with the caller's {@link Program#requestId} had committed
 *     before, so that these are its results
 * @param called the version of each stored program that ran, by name
 * @param warnings the steps that had no right answer for some element
 */
public record Results(
    List<Tensor> values,
    List<String> names,
    Map<String, Tensor> tensors,
    long version,
    boolean alreadyApplied,
    Map<String, Long> called,
    List<StepWarning> warnings) {
  /** Returns the result at a position, counting from 0. */
  public Tensor get(int position) {
    return values.get(position);
  }

  /** Returns a result, and throws if there is none of that name. */
  public Tensor get(String name) {
    if (!tensors.containsKey(name)) {
      throw TensordException.invalid("UNDEFINED_NAME", "no result is named '" + name + "'");
    }
    return tensors.get(name);
  }

  /** Reads a reply. The results keep their own names unless {@code declared} gives others. */
  static Results of(ExecuteResponse reply, List<Declaration> declared, boolean callersId) {
    if (reply.getResultsLost()) {
      throw TensordException.resultsLost(reply.getVersion());
    }
    List<Tensor> values = new ArrayList<>();
    List<String> names = new ArrayList<>();
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    for (int i = 0; i < reply.getResultsCount(); i++) {
      Result result = reply.getResults(i);
      values.add(Tensor.fromProto(result.getTensor()));
      names.add(i < declared.size() ? declared.get(i).getName() : result.getName());
      tensors.put(names.get(i), values.get(i));
    }
    Map<String, Long> called = new LinkedHashMap<>();
    reply.getCalledList().forEach(program -> called.put(program.getName(), program.getVersion()));
    return new Results(
        List.copyOf(values),
        List.copyOf(names),
        Collections.unmodifiableMap(tensors),
        reply.getVersion(),
        callersId && reply.getAlreadyApplied(),
        Collections.unmodifiableMap(called),
        reply.getWarningsList());
  }
}
