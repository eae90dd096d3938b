#include "bench/direct/duel.h"

#include <sched.h>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "bench/transport/report.h"
#include "core/kernels/elementwise/random.h"
#include "core/kernels/primitives/preference.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::bench {
namespace {

using kernels::Provider;

constexpr int kRounds = 15;
constexpr double kSecondsPerTurn = 0.03;

int Threads() {
  cpu_set_t cpus;
  CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
  return CPU_COUNT(&cpus);
}

std::string RowName(std::string_view name) {
  return absl::StrCat("direct/kernels/", name);
}

Tensor ResultOf(Provider provider, Duels::Contestant contestant) {
  const kernels::ScopedPreference preference(provider);
  return contestant().value();
}

double CallsPerSecond(Provider provider, Duels::Contestant contestant) {
  Samples seconds;
  double total = 0;
  while (total < kSecondsPerTurn) {
    seconds.push_back(SecondsOf([&] { ResultOf(provider, contestant); }));
    total += seconds.back();
  }
  return 1 / Quantile(seconds, 0.5);
}

double Largest(const Context& context, const kernels::Expression& x) {
  return kernels::Reduce(context, kernels::Fold::kMax,
                         kernels::Call("abs", {x}),
                         AllAxes(static_cast<int>(x.shape().size())))
      ->At(0)
      .As<double>();
}

}  // namespace

Duels::Duels(std::string_view filter)
    : filter_(filter),
      pool_(Threads()),
      context_(allocator_, std::make_shared<Budget>("memory", int64_t{4} << 30),
               pool_) {}

bool Duels::Wants(std::string_view name) const {
  return absl::StrContains(RowName(name), filter_);
}

Tensor Duels::Random(ShapeView shape) {
  return kernels::Random(context_, kernels::Distribution::kUniform,
                         {Dtype::kF32, Shape(shape.begin(), shape.end())},
                         ++seed_)
      .value();
}

void Duels::Run(std::string_view name, Contestant own,
                Contestant onednn) const {
  const kernels::Expression ours = ResultOf(Provider::kTensord, own);
  const kernels::Expression theirs = ResultOf(Provider::kOneDnn, onednn);
  CHECK_LE(Largest(context_, ours - theirs), 1e-4 * Largest(context_, theirs))
      << name;
  Print({RowName(name), "calls/s", "oneDNN"},
        Interleave(
            kRounds, [&] { return CallsPerSecond(Provider::kTensord, own); },
            [&] { return CallsPerSecond(Provider::kOneDnn, onednn); }));
}

}  // namespace tensord::bench
