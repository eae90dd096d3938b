#include "core/kernels/linalg/pieces.h"

#include <algorithm>
#include <cstdint>

#include "absl/synchronization/mutex.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {

int64_t PieceLength(int64_t extent, int64_t most) {
  if (extent == 0) return most;
  return RoundUp(CeilDivide(extent, RoundUp(CeilDivide(extent, most), 2)), 8);
}

absl::Status ForEachStrip(const Context& context, int64_t extent,
                          int64_t length, int64_t cost_each,
                          absl::FunctionRef<absl::Status(Strip)> task) {
  absl::Mutex mutex;
  absl::Status failure;
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {CeilDivide(extent, length), length * cost_each},
      [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin * length; i < end * length; i += length) {
          const absl::Status status = task({i, std::min(length, extent - i)});
          if (status.ok()) continue;
          const absl::MutexLock lock(mutex);
          return failure.Update(status);
        }
      }));
  return failure;
}

int64_t Panels::WidthFor(int64_t diagonal) {
  return std::clamp<int64_t>(RoundUp(diagonal / 16, 32), 32, 256);
}

absl::Status FactorByPanels(
    const Context& context, const Panels& panels,
    absl::FunctionRef<absl::Status(Strip)> factor,
    absl::FunctionRef<absl::Status(Strip, Strip)> update) {
  const auto panel_at = [&](int64_t first) {
    return Strip{first, std::min(panels.width, panels.diagonal - first)};
  };
  Strip panel = panel_at(0);
  ABSL_RETURN_IF_ERROR(factor(panel));
  while (panel.count > 0 && panel.end() < panels.columns) {
    const Strip next = panel_at(panel.end());
    const int64_t rest = panels.columns - next.end();
    const int64_t length =
        PieceLength(rest, std::max<int64_t>(128, 2 * panels.width));
    const auto task = [&](Strip index) -> absl::Status {
      if (index.first > 0) {
        const int64_t first = next.end() + (index.first - 1) * length;
        return update(panel, {first, std::min(length, panels.columns - first)});
      }
      if (next.count == 0) return absl::OkStatus();
      ABSL_RETURN_IF_ERROR(update(panel, next));
      return factor(next);
    };
    ABSL_RETURN_IF_ERROR(ForEachStrip(
        context, 1 + CeilDivide(rest, length), 1,
        (panels.rows - panel.first) * panel.count * length / 8, task));
    panel = next;
  }
  return absl::OkStatus();
}

}  // namespace tensord::kernels
