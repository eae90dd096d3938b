// Usage: limits_bench THREADS
//
// Prints, as JSON, the best rates at which this machine reads memory, copies
// it, and does multiply-adds. No tensord kernel takes part.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/allocator.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/limits/main.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/cache_control.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kTag;

// Each returns the bytes that it moved, or the operations that it did.

// Several streams at once keep more of the memory system busy than one.
double Read(float* data, size_t count) {
  const size_t part = count / 4;
  auto bits = hn::Zero(kTag);
  for (size_t i = 0; i < part; i += hn::Lanes(kTag)) {
    bits = hn::Or(bits, hn::Or(hn::Load(kTag, data + i),
                               hn::Load(kTag, data + part + i)));
    bits = hn::Or(bits, hn::Or(hn::Load(kTag, data + 2 * part + i),
                               hn::Load(kTag, data + 3 * part + i)));
  }
  hn::Store(bits, kTag, data);
  return sizeof(float) * count;
}

double Copy(float* data, size_t count) {
  for (size_t i = 0; i < count / 2; i += hn::Lanes(kTag)) {
    hn::Stream(hn::Load(kTag, data + i), kTag, data + count / 2 + i);
  }
  hwy::FlushStream();
  return sizeof(float) * count;
}

double MultiplyAdd(float* data, size_t) {
  constexpr int kChains = 12;  // More than any CPU has in flight.
  constexpr int kRounds = 1 << 22;
  const auto factor = hn::Load(kTag, data);
  hn::Vec<decltype(kTag)> chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = hn::LoadU(kTag, data + i);
  for (int round = 0; round < kRounds; ++round) {
    HWY_UNROLL(12)
    for (auto& chain : chains) chain = hn::MulAdd(factor, factor, chain);
  }
  for (int i = 0; i < kChains; ++i)
    hn::StoreU(chains[i], kTag, data + i * hn::Lanes(kTag));
  return 2.0 * kRounds * kChains * hn::Lanes(kTag);
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {
namespace {

HWY_EXPORT(Read);
HWY_EXPORT(Copy);
HWY_EXPORT(MultiplyAdd);

// Far more than the caches hold.
constexpr size_t kFloatsPerThread = 64 << 20;

double BestRate(int threads, float* data, double (*work)(float*, size_t)) {
  double best = 0;
  for (int attempt = 0; attempt < 25; ++attempt) {
    std::atomic<double> total = 0;
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> running;
      running.reserve(threads);
      for (int i = 0; i < threads; ++i) {
        running.emplace_back([&, i] {
          total += work(data + i * kFloatsPerThread, kFloatsPerThread);
        });
      }
    }
    const std::chrono::duration<double> seconds =
        std::chrono::steady_clock::now() - start;
    best = std::max(best, total / seconds.count());
  }
  return best;
}

void PrintLimits(int threads) {
  const int64_t bytes = threads * kFloatsPerThread * sizeof(float);
  Allocator allocator;
  const auto buffer =
      allocator.Allocate(std::make_shared<Budget>("bench", bytes), bytes)
          .value();
  auto* data = buffer->as<float>();
  std::memset(data, 0, bytes);
  absl::PrintF(
      R"({"instruction_set": "%s", "read_bytes": %g, "copied_bytes": %g, "f32_flops": %g})"
      "\n",
      InstructionSet(), BestRate(threads, data, HWY_DYNAMIC_POINTER(Read)),
      BestRate(threads, data, HWY_DYNAMIC_POINTER(Copy)),
      BestRate(threads, data, HWY_DYNAMIC_POINTER(MultiplyAdd)));
}

}  // namespace
}  // namespace tensord::kernels

int main(int argc, char** argv) {
  int threads = 0;
  if (argc != 2 || !absl::SimpleAtoi(argv[1], &threads) || threads < 1)
    return 2;
  tensord::kernels::PrintLimits(threads);
}
#endif
