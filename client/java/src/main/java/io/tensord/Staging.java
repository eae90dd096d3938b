package io.tensord;

import io.tensord.v1.ExecuteRequest;
import io.tensord.v1.Step;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.UUID;

/** Chooses the values that are uploaded ahead of their request, so that rows may have any size. */
final class Staging {
  // Many values that are each too small to be worth an upload must still fit one request.
  private static final int MAX_INLINE_BYTES = 16 << 20;

  private Staging() {}

  /**
   * Takes the large literals out of the steps that append or work on tables. The request then reads
   * and releases "$" names, which the caller must upload from the map that is returned.
   */
  static Map<String, io.tensord.v1.Tensor> extract(ExecuteRequest.Builder request) {
    Map<String, io.tensord.v1.Tensor> staged = new LinkedHashMap<>();
    int room = MAX_INLINE_BYTES;
    var steps = request.getProgram().getStepsList();
    for (int s = 0; s < steps.size(); s++) {
      Step step = steps.get(s);
      if (!step.hasAppend() && !step.hasTable()) {
        continue;
      }
      for (int i = 0; i < step.getInputsCount(); i++) {
        var literal = step.getInputs(i).getLiteral();
        if (literal.getData().size() <= Math.min(room, Streams.CHUNK_BYTES)) {
          room -= literal.getData().size();
        } else {
          String name = "$" + UUID.randomUUID();
          staged.put(name, literal);
          request.addRelease(name);
          request.getProgramBuilder().getStepsBuilder(s).getInputsBuilder(i).setStored(name);
        }
      }
    }
    return staged;
  }
}
