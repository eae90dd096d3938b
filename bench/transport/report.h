// How measurements are taken, and printed as lines of JSON.

#ifndef TENSORD_BENCH_TRANSPORT_REPORT_H_
#define TENSORD_BENCH_TRANSPORT_REPORT_H_

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tensord::bench {

using Samples = std::vector<double>;

double SecondsOf(absl::FunctionRef<void()> work);

// The sample that `fraction` of them are below.
double Quantile(Samples samples, double fraction);

struct Comparison {
  Samples tensord;
  Samples peer;  // Empty if there is nothing to compare with.
};

// Takes a sample of each to warm up, and then `rounds` of both, in alternating
// order, so that whatever else the machine does weighs on both alike.
Comparison Interleave(int rounds, absl::FunctionRef<double()> tensord,
                      absl::FunctionRef<double()> peer);

struct Row {
  std::string_view name;
  std::string_view unit;
  std::string_view peer_name;
};

// Prints one object. "tensord" and "peer" are medians, "spread" is the
// interquartile range of tensord's samples over their median, and "ratio" is
// the median over the rounds of tensord's sample over the peer's. What a row
// lacks is null.
void Print(const Row& row, const Comparison& comparison);

}  // namespace tensord::bench

#endif  // TENSORD_BENCH_TRANSPORT_REPORT_H_
