// One of tensord's own kernels against oneDNN, in this process. A kernel stays
// only while its ratio is at least 1.1.

#ifndef TENSORD_BENCH_DIRECT_DUEL_H_
#define TENSORD_BENCH_DIRECT_DUEL_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/tensor/tensor.h"

namespace tensord::bench {

class Duels {
 public:
  using Contestant = absl::FunctionRef<absl::StatusOr<Tensor>()>;

  explicit Duels(std::string_view filter);

  const Context& context() const { return context_; }

  // Whether the row "direct/kernels/NAME" passes the filter.
  bool Wants(std::string_view name) const;

  // Numbers from 0 up to 1.
  Tensor Random(ShapeView shape);

  // Checks that the two agree, and prints that row, in calls a second. Each
  // runs under its own ScopedPreference.
  void Run(std::string_view name, Contestant own, Contestant onednn) const;

 private:
  const std::string filter_;
  Allocator allocator_;
  ThreadPool pool_;
  const Context context_;
  int64_t seed_ = 0;
};

void ConvolutionDuels(Duels& duels);
void ProductDuels(Duels& duels);

}  // namespace tensord::bench

#endif  // TENSORD_BENCH_DIRECT_DUEL_H_
