#include "bench/transport/report.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"

namespace tensord::bench {

double SecondsOf(absl::FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

double Quantile(Samples samples, double fraction) {
  std::ranges::sort(samples);
  return samples.at(static_cast<size_t>(fraction * samples.size()));
}

Comparison Interleave(int rounds, absl::FunctionRef<double()> tensord,
                      absl::FunctionRef<double()> peer) {
  tensord();
  peer();
  Comparison comparison;
  for (int round = 0; round < rounds; ++round) {
    if (round % 2 == 0) comparison.peer.push_back(peer());
    comparison.tensord.push_back(tensord());
    if (round % 2 == 1) comparison.peer.push_back(peer());
  }
  return comparison;
}

void Print(const Row& row, const Comparison& comparison) {
  const auto& [tensord, peer] = comparison;
  const auto median = [](const Samples& samples) -> std::string {
    return samples.empty() ? "null"
                           : absl::StrFormat("%.4g", Quantile(samples, 0.5));
  };
  const auto text = [](std::string_view value) -> std::string {
    return value.empty() ? "null" : absl::StrFormat("\"%s\"", value);
  };
  Samples ratios;
  for (size_t i = 0; i < peer.size(); ++i)
    ratios.push_back(tensord[i] / peer[i]);
  Samples spread;
  if (tensord.size() > 1) {
    spread = {(Quantile(tensord, 0.75) - Quantile(tensord, 0.25)) /
              Quantile(tensord, 0.5)};
  }
  absl::PrintF(
      R"({"name": %s, "tensord": %s, "peer": %s, "peer_name": %s, "unit": %s, )"
      R"("spread": %s, "ratio": %s})"
      "\n",
      text(row.name), median(tensord), median(peer), text(row.peer_name),
      text(row.unit), median(spread), median(ratios));
  std::fflush(stdout);
}

}  // namespace tensord::bench
