#include "core/program/fusion.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

namespace tensord::program {
namespace {

// Longer chains gain nothing, and their constants alone would overflow L1.
constexpr int kLongestChain = 32;

// A chain keeps its inputs until its last step. So that long sums of large
// temporaries do not keep them all, it never waits across a result of this
// size.
constexpr int64_t kLargeResultBytes = 1 << 20;

constexpr int kUnused = -1;
constexpr int kNeededWhole = -2;

bool AllocatesMuch(const ops::CheckedOp& op) {
  return op.cost != 0 &&
         std::ranges::any_of(op.results, [](const TensorType& type) {
           return type.bytes() < 0 || type.bytes() >= kLargeResultBytes;
         });
}

// Whether the chain that ends in `last` can run on the parts of a result.
bool CanFinish(const ops::CheckedOp& last, const ops::CheckedOp& producer) {
  return std::holds_alternative<ops::Link>(last.compute) &&
         last.results[0].shape == producer.results[0].shape;
}

}  // namespace

void PlanFusion(Graph& graph, int begin, int end) {
  if (end - begin < 2) return;
  struct Notes {
    int chain =
        kUnused;     // The last step of the chain that uses this step's result.
    int length = 0;  // Of the chain that ends here.
    bool has_producer = false;  // Likewise.
  };
  std::vector<Notes> notes(end - begin);
  int barrier = end;
  for (int i = end - 1; i >= begin; --i) {
    Step& step = graph.steps[i];
    if (!step.live) continue;
    const bool link = std::holds_alternative<ops::Link>(step.op->compute);
    const int wanted_by = notes[i - begin].chain;
    const bool producer =
        std::holds_alternative<ops::Producer>(step.op->compute);
    step.fused = (link || producer) && wanted_by >= 0 && wanted_by <= barrier &&
                 graph.values[step.outputs[0]].last_use < end;
    if (step.fused) {
      Notes& last = notes[wanted_by - begin];
      step.fused = link ? ++last.length < kLongestChain
                        : CanFinish(*graph.steps[wanted_by].op, *step.op) &&
                              !std::exchange(last.has_producer, true);
    }
    if (!(link && step.fused) && AllocatesMuch(*step.op)) barrier = i;

    const auto note_use = [&](int value, int chain) {
      const int source = graph.values[value].producer;
      if (source < begin) return;
      int& noted = notes[source - begin].chain;
      noted = noted == kUnused || noted == chain ? chain : kNeededWhole;
    };
    const bool takes_tiles =
        link || std::holds_alternative<ops::Sink>(step.op->compute);
    const int chain = !takes_tiles ? kNeededWhole : step.fused ? wanted_by : i;
    for (const int value : step.inputs) note_use(value, chain);
    for (const int value : step.parameters) note_use(value, kNeededWhole);
  }
}

}  // namespace tensord::program
