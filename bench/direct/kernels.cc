// Usage: kernels_bench [FILTER]
//
// Prints a line of JSON, as bench/transport/report.h describes, for each duel
// whose name contains FILTER.

#include "bench/direct/duel.h"

int main(int argc, char** argv) {
  tensord::bench::Duels duels(argc > 1 ? argv[1] : "");
  tensord::bench::ProductDuels(duels);
  tensord::bench::ConvolutionDuels(duels);
}
