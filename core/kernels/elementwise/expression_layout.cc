#include "core/kernels/elementwise/expression_layout.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/node.h"

namespace tensord::kernels {
namespace {

using Node = Expression::Node;

// Finds the layouts of the tensors that an expression reads whole.
class WholeOperands {
 public:
  explicit WholeOperands(const Expression& root) : shape_(root.shape()) {
    Visit(root);
  }

  // The order that they are all dense in; empty for row-major, or for none.
  Axes SharedOrder() const {
    if (layouts_.empty() || layouts_[0]->contiguous()) return {};
    Axes order = MemoryOrder(*layouts_[0]);
    const bool shared =
        std::ranges::all_of(layouts_, [&](const Layout* layout) {
          return layout->Permuted(order).contiguous();
        });
    return shared ? order : Axes();
  }

 private:
  void Visit(const Expression& expression) {
    if (expression.shape() != shape_) return;
    if (const Tensor* tensor = expression.tensor()) {
      if (tensor->contiguous() ||
          tensor->layout().Unbroadcast().shape == shape_) {
        layouts_.push_back(&tensor->layout());
      }
      return;
    }
    const Node* node = expression.node();
    if (node == nullptr || std::ranges::count(seen_, node) > 0) return;
    seen_.push_back(node);
    for (const Expression& operand : node->operands) Visit(operand);
  }

  const ShapeView shape_;
  absl::InlinedVector<const Node*, 8> seen_;
  absl::InlinedVector<const Layout*, 4> layouts_;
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

absl::StatusOr<Tensor> EvaluateInAnyOrder(const Context& context,
                                          Expression expression) {
  Axes order;
  if (expression.shape().size() > 1 && CountOf(expression.shape()) > kTile) {
    order = WholeOperands(expression).SharedOrder();
  }
  return EvaluateInOrder(context, std::move(expression), order);
}

Expression WithTrailingAxes(const Expression& expression, int count) {
  absl::flat_hash_map<const Node*, Expression> done;
  return Extended(expression, count, done);
}

}  // namespace tensord::kernels
