#include "core/kernels/matmul/contraction.h"

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/matmul/matmul.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {
namespace {

using LabelSet = std::bitset<kMaxLabels>;

// With more operands left than this, only the first is found a partner.
constexpr size_t kMaxFullSearch = 12;

// A tensor whose axes have distinct labels, and none of them extent 1.
struct Term {
  // The axis with that label, or -1.
  int AxisOf(int label) const {
    const auto found = absl::c_find(labels, label);
    return found == labels.end() ? -1 : found - labels.begin();
  }

  // A view with an axis for each label in `order`, which includes its own.
  Tensor Arranged(const Labels& order) const {
    Layout layout{.offset = tensor.layout().offset};
    for (const int label : order) {
      const int axis = AxisOf(label);
      layout.shape.push_back(axis < 0 ? 1 : tensor.shape()[axis]);
      layout.strides.push_back(axis < 0 ? 0 : tensor.strides()[axis]);
    }
    return tensor.View(std::move(layout));
  }

  // Its labels that are in `set`, in the order of their axes in memory, in
  // which those axes are likeliest to merge without a copy.
  Labels InMemoryOrder(const LabelSet& set) const {
    Labels order;
    for (const int label : labels) {
      if (set[label]) order.push_back(label);
    }
    absl::c_stable_sort(order, [&](int a, int b) {
      return std::abs(tensor.strides()[AxisOf(a)]) >
             std::abs(tensor.strides()[AxisOf(b)]);
    });
    return order;
  }

  Tensor tensor;
  Labels labels;
};

LabelSet SetOf(const Labels& labels) {
  LabelSet set;
  for (const int label : labels) set.set(label);
  return set;
}

Labels Join(Labels first, const Labels& second, const Labels& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

Term TermOf(const Tensor& tensor, const Labels& labels) {
  Term term;
  Layout layout{.offset = tensor.layout().offset};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 1) continue;
    if (const int same = term.AxisOf(labels[axis]); same >= 0) {
      layout.strides[same] += tensor.strides()[axis];
      continue;
    }
    term.labels.push_back(labels[axis]);
    layout.shape.push_back(tensor.shape()[axis]);
    layout.strides.push_back(tensor.strides()[axis]);
  }
  term.tensor = tensor.View(std::move(layout));
  return term;
}

absl::StatusOr<Term> SumAllBut(const Context& context, Term term,
                               const LabelSet& kept, Dtype dtype) {
  Axes summed;
  Labels labels;
  for (int axis = 0; axis < term.tensor.rank(); ++axis) {
    if (kept[term.labels[axis]]) {
      labels.push_back(term.labels[axis]);
    } else {
      summed.push_back(axis);
    }
  }
  if (summed.empty()) return term;
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sums,
      Reduce(context, Fold::kSum, Cast(std::move(term.tensor), dtype), summed));
  return Term{DropAxes(sums, summed), std::move(labels)};
}

// `term` as matrices: an axis for each label of `batch`, then one for all of
// `rows` and one for all of `columns`.
absl::StatusOr<Tensor> AsMatrices(const Context& context, const Term& term,
                                  const Labels& batch, const Labels& rows,
                                  const Labels& columns) {
  const Tensor arranged = term.Arranged(Join(batch, rows, columns));
  const ShapeView extents = arranged.shape();
  Shape shape(extents.begin(), extents.begin() + batch.size());
  shape.push_back(CountOf(extents.subspan(batch.size(), rows.size())));
  shape.push_back(CountOf(extents.last(columns.size())));
  return Reshape(context, arranged, shape);
}

absl::StatusOr<Term> Multiply(const Context& context, const Term& left,
                              const Term& right, const LabelSet& kept,
                              Dtype dtype) {
  const LabelSet shared = SetOf(left.labels) & SetOf(right.labels);
  const Term& larger =
      left.tensor.count() >= right.tensor.count() ? left : right;
  const Labels batch = larger.InMemoryOrder(shared & kept);
  const Labels summed = larger.InMemoryOrder(shared & ~kept);
  const Labels rows = left.InMemoryOrder(~shared);
  const Labels columns = right.InMemoryOrder(~shared);

  Term product{.labels = Join(batch, rows, columns)};
  if (summed.empty()) {
    ABSL_ASSIGN_OR_RETURN(
        product.tensor,
        Evaluate(context, Cast(left.Arranged(product.labels), dtype) *
                              Cast(right.Arranged(product.labels), dtype)));
    return product;
  }
  Shape shape;
  for (const int label : product.labels) {
    const Term& owner = left.AxisOf(label) >= 0 ? left : right;
    shape.push_back(owner.tensor.shape()[owner.AxisOf(label)]);
  }
  ABSL_ASSIGN_OR_RETURN(Tensor a,
                        AsMatrices(context, left, batch, rows, summed));
  ABSL_ASSIGN_OR_RETURN(Tensor b,
                        AsMatrices(context, right, batch, summed, columns));
  ABSL_ASSIGN_OR_RETURN(const Tensor c,
                        Matmul(context, std::move(a), std::move(b), dtype));
  product.tensor = c.View(Layout::RowMajor(shape));
  return product;
}

// The labels that at least one, two and three of some sets have.
struct Census {
  void Add(const LabelSet& set) {
    thrice |= twice & set;
    twice |= once & set;
    once |= set;
  }

  LabelSet once;
  LabelSet twice;
  LabelSet thrice;
};

}  // namespace

absl::StatusOr<Contraction> Contraction::Plan(std::vector<Operand> operands,
                                              Labels result) {
  Contraction plan;
  plan.operands_ = std::move(operands);
  plan.result_ = std::move(result);
  ABSL_RETURN_IF_ERROR(plan.FindExtents());
  for (const int label : plan.result_) {
    plan.shape_.push_back(plan.extents_[label]);
  }
  ABSL_RETURN_IF_ERROR(Validate(plan.shape_));
  plan.cost_ = CountOf(plan.shape_);
  plan.ChoosePairings();
  return plan;
}

absl::Status Contraction::FindExtents() {
  extents_.fill(1);
  for (const auto& [labels, shape] : operands_) {
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const int64_t own = shape[axis];
      const int64_t diagonal =
          shape[absl::c_find(labels, labels[axis]) - labels.begin()];
      int64_t& extent = extents_[labels[axis]];
      if (own != diagonal || (own != 1 && extent != 1 && own != extent)) {
        return Error(Reason::kShapeMismatch,
                     "axes with one label have extents ",
                     own != diagonal ? diagonal : extent, " and ", own);
      }
      if (own != 1) extent = own;
    }
  }
  return absl::OkStatus();
}

int64_t Contraction::CountOver(const LabelSet& labels) const {
  int64_t count = 1;
  for (int label = 0; label < kMaxLabels; ++label) {
    if (labels[label]) count = SaturatingMultiply(count, extents_[label]);
  }
  return count;
}

// Greedy, as opt_einsum is by default: of the pairs that share a label, the one
// that frees the most memory goes first.
void Contraction::ChoosePairings() {
  const int count = std::ssize(operands_);
  std::vector<LabelSet> sets(count);
  for (int i = 0; i < count; ++i) {
    const auto& [labels, shape] = operands_[i];
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] != 1) sets[i].set(labels[axis]);
    }
    cost_ = SaturatingAdd(cost_, CountOf(shape));
  }
  const auto take_census = [&] {
    Census census;
    census.Add(SetOf(result_));
    for (const LabelSet& set : sets) census.Add(set);
    return census;
  };
  const LabelSet needed = take_census().twice;
  for (LabelSet& set : sets) set &= needed;
  needed_ = sets;

  std::vector<int> remaining(count);
  absl::c_iota(remaining, 0);
  while (remaining.size() > 1) {
    const Census census = take_census();
    Pairing best{};
    std::tuple best_score(true, std::numeric_limits<double>::infinity());
    for (const int left : remaining) {
      const double left_count = CountOver(sets[left]);
      for (const int right : remaining) {
        if (right <= left) continue;
        const LabelSet shared = sets[left] & sets[right];
        const LabelSet kept =
            (sets[left] ^ sets[right]) | (shared & census.thrice);
        const std::tuple score(shared.none(), CountOver(kept) - left_count -
                                                  CountOver(sets[right]));
        if (score < best_score) {
          best_score = score;
          best = {left, right, kept};
        }
      }
      // Trying every pair each time is cubic, and this runs as a step is
      // checked.
      if (remaining.size() > kMaxFullSearch) break;
    }
    cost_ = SaturatingAdd(cost_, CountOver(sets[best.left] | sets[best.right]));
    sets[best.left] = best.kept;
    sets[best.right].reset();
    std::erase(remaining, best.right);
    pairings_.push_back(best);
  }
}

absl::StatusOr<Tensor> Contraction::Run(const Context& context,
                                        absl::Span<const Tensor> operands,
                                        Dtype dtype) const {
  if (absl::c_linear_search(extents_, 0)) {
    return Full(context, dtype, shape_, Scalar(0));
  }
  const Dtype compute = ComputeDtype(dtype);
  std::vector<Term> terms(operands.size());
  for (int i = 0; i < std::ssize(terms); ++i) {
    ABSL_ASSIGN_OR_RETURN(
        terms[i], SumAllBut(context, TermOf(operands[i], operands_[i].labels),
                            needed_[i], compute));
  }
  for (const auto& [left, right, kept] : pairings_) {
    ABSL_ASSIGN_OR_RETURN(terms[left], Multiply(context, terms[left],
                                                terms[right], kept, compute));
    terms[right] = {};
  }
  return AsDtype(context, terms.front().Arranged(result_), dtype);
}

}  // namespace tensord::kernels
