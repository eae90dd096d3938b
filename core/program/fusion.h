// Decides which elementwise results are never stored.

#ifndef TENSORD_CORE_PROGRAM_FUSION_H_
#define TENSORD_CORE_PROGRAM_FUSION_H_

#include "core/program/graph.h"

namespace tensord::program {

// Sets Step::fused on the live steps in [begin, end), which have all been
// checked. An elementwise step is fused if everything that uses its result ends
// up in one later elementwise step or reduction, so that nothing is computed
// twice. So is one Producer for each such chain that ends in an elementwise
// step of its shape.
void PlanFusion(Graph& graph, int begin, int end);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_FUSION_H_
