package io.tensord;

import io.tensord.v1.Declaration;
import io.tensord.v1.ExecuteResponse;
import io.tensord.v1.Result;
import io.tensord.v1.StepWarning;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * What a program gave.
 *
 * @param tensors the fetched values by name
 * @param version the number of the commit, or 0 if the program wrote nothing
 * @param alreadyApplied whether a program with this request id had committed before, so that this
 *     one did nothing and has no tensors
 * @param called the version of each stored program that ran, by name
 * @param warnings the steps that had no right answer for some element
 */
public record Results(
    Map<String, Tensor> tensors,
    long version,
    boolean alreadyApplied,
    Map<String, Long> called,
    List<StepWarning> warnings) {
  /** Returns a fetched value, and throws if there is none of that name. */
  public Tensor get(String name) {
    if (!tensors.containsKey(name)) {
      throw TensordException.invalid("UNDEFINED_NAME", "no result is named '%s'", name);
    }
    return tensors.get(name);
  }

  /** Reads a reply. The results keep their own names unless {@code declared} gives others. */
  static Results of(ExecuteResponse reply, List<Declaration> declared) {
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    for (int i = 0; i < reply.getResultsCount(); i++) {
      Result result = reply.getResults(i);
      String name = i < declared.size() ? declared.get(i).getName() : result.getName();
      tensors.put(name, Tensor.fromProto(result.getTensor()));
    }
    Map<String, Long> called = new LinkedHashMap<>();
    reply.getCalledList().forEach(program -> called.put(program.getName(), program.getVersion()));
    return new Results(
        Collections.unmodifiableMap(tensors),
        reply.getVersion(),
        reply.getAlreadyApplied(),
        Collections.unmodifiableMap(called),
        reply.getWarningsList());
  }
}
