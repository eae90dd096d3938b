#include "core/program/axis_roles.h"

#include <algorithm>

#include "core/ops/einsum_equation.h"

namespace tensord::program {
namespace {

constexpr std::array kRoles = {&Roles::query, &Roles::row, &Roles::width};

// `roles` with source(axis) for each of its axes.
template <typename Source>
Roles Moved(Roles roles, Source source) {
  for (const auto role : kRoles) {
    if (roles.*role != Roles::kNone) roles.*role = source(roles.*role);
  }
  return roles;
}

std::optional<ops::EinsumEquation> Parse(std::string_view text, int left,
                                         int right) {
  auto equation = ops::EinsumEquation::Parse(text, {left, right});
  if (!equation.ok()) return std::nullopt;
  return *std::move(equation);
}

// Of a step that has passed its check with inputs of these ranks.
std::optional<ops::EinsumEquation> EquationOf(const v1::Step& step, int left,
                                              int right) {
  const auto pairing = [=](int left_axis, int right_axis) {
    return ops::EinsumEquation::Pairing(left, {(left_axis + left) % left},
                                        right, {(right_axis + right) % right});
  };
  if (left == 0 || right == 0) return std::nullopt;
  if (step.has_einsum()) return Parse(step.einsum().subscripts(), left, right);
  if (step.has_linear()) return pairing(-1, -1);
  if (step.has_matmul() && right <= 2) return pairing(-1, 0);
  if (step.has_vecdot()) {
    const int axis = step.vecdot().has_axis() ? step.vecdot().axis() : -1;
    if (axis != -1 && (axis != left - 1 || left != right)) return std::nullopt;
    return Parse("...i,...i->...", left, right);
  }
  const v1::Tensordot& op = step.tensordot();
  if (op.x1_axes_size() == 1) return pairing(op.x1_axes(0), op.x2_axes(0));
  if (op.axes() == 1) return pairing(-1, 0);
  return std::nullopt;
}

}  // namespace

std::optional<Roles> RolesOfScores(ShapeView scores, int row) {
  Roles roles = {.row = row};
  for (int axis = 0; axis < std::ssize(scores); ++axis) {
    if (axis == row || scores[axis] == 1) continue;
    if (roles.has_query() || scores[axis] == 0) return std::nullopt;
    roles.query = axis;
  }
  return scores[row] > 1 ? std::optional(roles) : std::nullopt;
}

Roles BeforeBroadcast(Roles roles, int rank, ShapeView input) {
  return Moved(roles, [&](int axis) {
    axis -= rank - static_cast<int>(input.size());
    return axis >= 0 && input[axis] > 1 ? axis : Roles::kNone;
  });
}

std::optional<Roles> BeforeView(Roles roles, const ops::Viewer& viewer,
                                ShapeView input) {
  const Layout whole = Layout::RowMajor(input);
  const std::optional<Layout> view = viewer(whole);
  if (!view || view->count() != whole.count()) return std::nullopt;
  bool followed = true;
  roles = Moved(roles, [&](int axis) {
    for (int source = 0; source < whole.rank(); ++source) {
      if (whole.shape[source] == view->shape[axis] &&
          whole.strides[source] == view->strides[axis]) {
        return source;
      }
    }
    followed = false;
    return Roles::kNone;
  });
  return followed ? std::optional(roles) : std::nullopt;
}

std::optional<int> OnlyLongAxis(ShapeView shape, const Axes& axes) {
  const auto is_long = [shape](int axis) { return shape[axis] != 1; };
  if (std::ranges::count_if(axes, is_long) != 1) return std::nullopt;
  return *std::ranges::find_if(axes, is_long);
}

std::optional<Roles> BeforeReduction(Roles roles, ShapeView input,
                                     const Axes& axes, bool keepdims) {
  const std::optional<int> width = OnlyLongAxis(input, axes);
  if (!width || input[*width] == 0 || roles.has_width()) return std::nullopt;
  Axes kept = AllAxes(static_cast<int>(input.size()));
  for (const int axis : keepdims ? Axes() : axes) {
    kept.erase(std::ranges::find(kept, axis));
  }
  roles = Moved(roles, [&](int axis) { return kept[axis]; });
  roles.width = *width;
  if (*width < std::max(roles.query, roles.row)) return std::nullopt;
  return roles;
}

std::optional<std::array<Roles, 2>> BeforeProduct(Roles roles,
                                                  const v1::Step& step,
                                                  ShapeView left,
                                                  ShapeView right) {
  const auto equation = EquationOf(step, static_cast<int>(left.size()),
                                   static_cast<int>(right.size()));
  if (!equation || roles.has_width()) return std::nullopt;
  // From here on it holds labels. The first that is left over is summed over.
  Roles labels = Moved(roles, [&](int axis) { return equation->result[axis]; });
  std::array<Roles, 2> inputs;
  for (int i = 0; i < 2; ++i) {
    const ShapeView shape = i == 0 ? left : right;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1) continue;
      const int label = equation->operands[i][axis];
      const auto role = label == labels.query ? &Roles::query
                        : label == labels.row ? &Roles::row
                                              : &Roles::width;
      if (labels.*role == Roles::kNone) labels.*role = label;
      if (labels.*role != label || inputs[i].*role != Roles::kNone ||
          shape[axis] == 0) {
        return std::nullopt;
      }
      inputs[i].*role = axis;
    }
    if (!inputs[i].has_width()) return std::nullopt;
  }
  return inputs;
}

}  // namespace tensord::program
