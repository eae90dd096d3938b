#include "core/kernels/elementwise/expression_layout.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/node.h"

namespace tensord::kernels {
namespace {

using Node = Expression::Node;

// The order in which a layout lies. Axes along which it does not move keep
// their places.
Axes OrderOf(const Layout& layout) {
  Axes moving;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0)
      moving.push_back(axis);
  }
  Axes sorted = moving;
  std::ranges::sort(sorted, {}, [&](int axis) {
    return std::pair(-std::abs(layout.strides[axis]), axis);
  });
  Axes order = AllAxes(layout.rank());
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

// Counts the bytes of an expression's tensors that lie in each order.
class Orders {
 public:
  explicit Orders(const Expression& root)
      : shape_(root.shape()),
        tallies_{{AllAxes(static_cast<int>(shape_.size()))}} {
    Visit(root);
  }

  const Axes& Commonest() const {
    return std::ranges::max_element(tallies_, {}, &Tally::bytes)->order;
  }

 private:
  struct Tally {
    Axes order;
    double bytes = 0;
  };

  void Visit(const Expression& expression) {
    if (const Tensor* tensor = expression.tensor()) return Count(*tensor);
    const Node* node = expression.node();
    if (node == nullptr || std::ranges::count(seen_, node) > 0) return;
    seen_.push_back(node);
    for (const Expression& operand : node->operands) Visit(operand);
  }

  void Count(const Tensor& tensor) {
    auto* tally = tallies_.begin();
    int64_t count = tensor.count();
    if (!tensor.contiguous()) {
      Axes order = OrderOf(tensor.layout().BroadcastTo(shape_));
      tally = std::ranges::find(tallies_, order, &Tally::order);
      if (tally == tallies_.end())
        tally = &tallies_.emplace_back(Tally{std::move(order)});
      count = tensor.layout().Unbroadcast().count();
    }
    tally->bytes += static_cast<double>(count * SizeOf(tensor.dtype()));
  }

  const ShapeView shape_;
  absl::InlinedVector<const Node*, 8> seen_;
  absl::InlinedVector<Tally, 2> tallies_;
};

// `done` has the nodes that have been rebuilt, since several may share one.
Expression Extended(const Expression& expression, int count,
                    absl::flat_hash_map<const Node*, Expression>& done) {
  if (expression.shape().empty()) return expression;
  if (const Tensor* tensor = expression.tensor()) {
    Layout layout = tensor->layout();
    layout.shape.resize(layout.rank() + count, 1);
    layout.strides.resize(layout.rank(), 1);
    return tensor->View(std::move(layout));
  }
  if (const auto found = done.find(expression.node()); found != done.end()) {
    return found->second;
  }
  auto node = std::make_shared<Node>(*expression.node());
  node->type.shape.resize(node->type.rank() + count, 1);
  for (Expression& operand : node->operands) {
    operand = Extended(operand, count, done);
  }
  return done[expression.node()] = Expression(std::move(node));
}

}  // namespace

Axes ReadingOrder(const Expression& expression) {
  const ShapeView shape = expression.shape();
  if (shape.size() <= 1 || CountOf(shape) <= kTile)
    return AllAxes(static_cast<int>(shape.size()));
  return Orders(expression).Commonest();
}

absl::StatusOr<Tensor> EvaluateInAnyOrder(const Context& context,
                                          Expression expression) {
  Axes order = ReadingOrder(expression);
  if (std::ranges::is_sorted(order)) order.clear();
  return EvaluateInOrder(context, std::move(expression), order);
}

Expression WithTrailingAxes(const Expression& expression, int count) {
  absl::flat_hash_map<const Node*, Expression> done;
  return Extended(expression, count, done);
}

}  // namespace tensord::kernels
