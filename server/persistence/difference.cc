#include "server/persistence/difference.h"

#include <algorithm>
#include <cstdlib>

#include "server/persistence/piece.h"

namespace tensord::persistence {
namespace {

// The list of runs is charged to no budget.
constexpr size_t kMaxRuns = 1 << 20;

// Joins `run` to the last of `runs` if no more than `gap` elements lie between.
void Extend(ElementRuns& runs, ElementRun run, int64_t gap) {
  if (run.count <= 0) return;
  if (runs.empty() || run.begin < runs.back().begin ||
      run.begin > runs.back().end() + gap) {
    return runs.push_back(run);
  }
  runs.back().count =
      std::max(runs.back().count, run.end() - runs.back().begin);
}

// The elements that only the longer of two tensors has.
ElementRuns Between(int64_t count, int64_t other) {
  if (count == other) return {};
  return {{std::min(count, other), std::abs(count - other)}};
}

}  // namespace

bool IsBroadcast(const Tensor& tensor) {
  return tensor.layout().Unbroadcast().count() != tensor.count();
}

Difference DifferenceOf(const kernels::Patch& patch, const Tensor& base) {
  const int64_t unit = SizeOf(base.dtype());
  const int64_t count = CountOf(patch.shape());
  // A gap among numbers may cost less than a header. A string has no bound.
  const bool strings = IsString(base.dtype());
  const int64_t gap = strings ? 0 : kRunHeaderBytes / unit;

  ElementRuns found = Between(count, base.count());
  patch.VisitFootprint([&](int64_t begin, int64_t length) {
    if (found.size() <= kMaxRuns) Extend(found, {begin, length}, gap);
  });
  if (found.empty()) return found;
  if (found.size() > kMaxRuns || IsBroadcast(base)) return std::nullopt;
  std::ranges::sort(found, {}, &ElementRun::begin);
  ElementRuns runs;
  for (const ElementRun& run : found) Extend(runs, run, gap);
  const ElementRuns saved = Clipped(runs, count);
  const int64_t bytes =
      kRunHeaderBytes * std::ssize(saved) + unit * CountIn(saved);
  if (!strings && bytes > count * unit / 2) return std::nullopt;
  return runs;
}

// The name still holds `base`, so nobody can have written to their buffer.
Difference DifferenceOf(const Tensor& tensor, const Tensor& base) {
  if (tensor.buffer() != base.buffer() || tensor.dtype() != base.dtype()) {
    return std::nullopt;
  }
  const bool begins_it = tensor.contiguous() && base.contiguous() &&
                         tensor.layout().offset == base.layout().offset &&
                         tensor.count() <= base.count();
  if (!begins_it && tensor.layout() != base.layout()) return std::nullopt;
  return Between(tensor.count(), base.count());
}

ElementRuns Clipped(absl::Span<const ElementRun> runs, int64_t count) {
  ElementRuns clipped;
  for (const ElementRun& run : runs) {
    if (run.begin >= count) break;
    clipped.push_back({run.begin, std::min(run.end(), count) - run.begin});
  }
  return clipped;
}

ElementRuns RunsToSave(const Difference& difference, int64_t count) {
  return difference ? Clipped(*difference, count) : ElementRuns{{0, count}};
}

int64_t CountIn(absl::Span<const ElementRun> runs) {
  int64_t count = 0;
  for (const ElementRun& run : runs) count += run.count;
  return count;
}

}  // namespace tensord::persistence
