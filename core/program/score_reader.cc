#include "core/program/score_reader.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "core/kernels/elementwise/function.h"
#include "core/kernels/search/float_rows.h"
#include "core/program/axis_roles.h"
#include "core/program/score_algebra.h"

namespace tensord::program {
namespace {

using Fn = v1::Elementwise;
using Kind = Term::Kind;

// These bound the work on steps that turn out to be no search.
constexpr int kMostVisits = 256;
constexpr int kMostDepth = 32;

// `number` as it is once converted to `dtype`.
double Rounded(const Scalar& number, Dtype dtype) {
  alignas(16) Opaque<16> element;
  number.Write(dtype, &element);
  return Scalar::Read(dtype, &element).As<double>();
}

// The terms that the last one needs.
RowScore Needed(RowScore terms) {
  std::vector<bool> needed(terms.size());
  needed.back() = true;
  for (size_t i = terms.size(); i-- > 0;) {
    if (!needed[i]) continue;
    for (const int operand : terms[i].operands) needed[operand] = true;
  }
  RowScore kept;
  std::vector<int> numbers;
  for (size_t i = 0; i < terms.size(); ++i) {
    numbers.push_back(static_cast<int>(kept.size()));
    if (!needed[i]) continue;
    for (int& operand : terms[i].operands) operand = numbers[operand];
    kept.push_back(std::move(terms[i]));
  }
  return kept;
}

// Its methods return a term's number, or nothing.
class Reader {
 public:
  Reader(const Graph& graph, int begin, UnmaskedTypes& types)
      : graph_(graph), begin_(begin), types_(types) {}

  std::optional<ScoresOfRows> Read(int scores, Roles roles) && {
    const Dtype dtype = types_.TypeOf(scores)->dtype;
    if (!IsFloat(dtype)) return std::nullopt;
    const std::optional<int> term = Operand(scores, roles, dtype);
    if (!term || !sources_[*term].paired() || PairsEscape(scores)) {
      return std::nullopt;
    }
    terms_.resize(*term + 1);
    found_.score = Needed(std::move(terms_));
    return std::move(found_);
  }

 private:
  // What a term is computed from.
  struct Sources {
    bool paired() const { return row && vector; }
    bool row = false;
    bool vector = false;
  };

  // The term of a value that a step converts to `dtype`.
  std::optional<int> Operand(int index, Roles roles, Dtype dtype) {
    const Value& value = graph_.values[index];
    if (const Scalar* number = value.scalar()) {
      return Add({Kind::kNumber, dtype, {}, {}, Rounded(*number, dtype)});
    }
    if (roles.has_row() && ++visits_ <= kMostVisits && depth_ < kMostDepth) {
      ++depth_;
      const std::optional<int> term = Follow(index, roles, dtype);
      --depth_;
      if (term && (sources_[*term].row || !value.exact())) {
        if (sources_[*term].paired()) pairs_.push_back(index);
        return term;
      }
    }
    if (!value.exact() || (roles.has_row() && roles.has_width())) {
      return std::nullopt;
    }
    return Add(
        {.kind = Kind::kGiven, .dtype = dtype, .value = index, .roles = roles});
  }

  // The term of a step's input.
  std::optional<int> Input(const Step& step, int i, Roles roles, Dtype dtype) {
    // Rows that a mask has selected cannot be matched with rows that it has
    // not.
    if (roles.has_row() && graph_.values[step.inputs[i]].exact() !=
                               graph_.values[step.outputs[0]].exact()) {
      return std::nullopt;
    }
    return Operand(step.inputs[i], roles, dtype);
  }

  std::optional<int> Follow(int value, Roles roles, Dtype dtype) {
    if (const std::optional<int> row = StoredRow(value, roles)) return row;
    const int producer = graph_.values[value].producer;
    if (producer < begin_) return std::nullopt;
    const Step& step = graph_.steps[producer];
    if (step.outputs.size() != 1 || types_.TypeOf(value) == nullptr) {
      return std::nullopt;
    }
    if (const std::optional<int> axis = MaskedAxis(graph_, step)) {
      if (*axis != roles.row ||
          found_.mask.value_or(step.inputs[1]) != step.inputs[1]) {
        return std::nullopt;
      }
      found_.mask = step.inputs[1];
      return Operand(step.inputs[0], roles, dtype);
    }
    const ops::CheckedOp& op = types_.OpOf(value);
    if (const auto* viewer = std::get_if<ops::Viewer>(&op.compute)) {
      return View(step, *viewer, roles, dtype);
    }
    return Computed(step, op.results[0], roles);
  }

  std::optional<int> Computed(const Step& step, const TensorType& result,
                              Roles roles) {
    const v1::Step& message = *step.message;
    if (message.has_elementwise()) return Elementwise(step, result, roles);
    if (!IsFloat(result.dtype)) return std::nullopt;
    switch (message.op_case()) {
      case v1::Step::kCast:
        return Cast(Input(step, 0, roles, result.dtype), result.dtype);
      case v1::Step::kReduce:
        return Sum(step, result.dtype, roles);
      case v1::Step::kVectorNorm: {
        const v1::VectorNorm& op = message.vector_norm();
        if (op.has_ord() && op.ord() != 2) return std::nullopt;
        return Fold(step, op, {Kind::kNorm, result.dtype}, roles);
      }
      case v1::Step::kNormalize:
        return Normalize(step, result, roles);
      case v1::Step::kMatmul:
      case v1::Step::kVecdot:
      case v1::Step::kEinsum:
      case v1::Step::kTensordot:
      case v1::Step::kLinear:
        return Product(step, result.dtype, roles);
      default:
        return std::nullopt;
    }
  }

  // The matrix's row, if the value is that matrix.
  std::optional<int> StoredRow(int value, Roles roles) {
    if (!roles.has_width() || roles.has_query()) return std::nullopt;
    absl::InlinedVector<const ops::Viewer*, 4> viewers;
    for (int producer = graph_.values[value].producer;
         producer != Value::kGiven; producer = graph_.values[value].producer) {
      const Step& step = graph_.steps[producer];
      const auto* viewer =
          step.op ? std::get_if<ops::Viewer>(&step.op->compute) : nullptr;
      if (!viewer || viewers.size() == kMostDepth) return std::nullopt;
      viewers.insert(viewers.begin(), viewer);
      value = step.inputs[0];
    }
    const Value& stored = graph_.values[value];
    if (!(stored.stored || stored.constant) || !stored.data)
      return std::nullopt;
    std::optional<Layout> layout = stored.data->tensor()->layout();
    for (const ops::Viewer* viewer : viewers) {
      if (layout) layout = (*viewer)(*layout);
    }
    if (!layout || !IsFloat(stored.type->dtype) ||
        layout->strides[roles.width] != 1 ||
        layout->shape[roles.width] > kernels::kMostSearchWidth) {
      return std::nullopt;
    }
    const Layout matrix = {
        {layout->shape[roles.row], layout->shape[roles.width]},
        {layout->strides[roles.row], 1},
        layout->offset};
    if (found_.matrix.rank() > 0 &&
        (found_.stored != value || found_.matrix != matrix)) {
      return std::nullopt;
    }
    found_.stored = value;
    found_.matrix = matrix;
    return Add({Kind::kRow, stored.type->dtype});
  }

  std::optional<int> View(const Step& step, const ops::Viewer& viewer,
                          Roles roles, Dtype dtype) {
    // After a mask, what these do depends on how many rows it keeps.
    if (!step.op &&
        (step.message->has_reshape() || step.message->has_squeeze())) {
      return std::nullopt;
    }
    const auto before = BeforeView(roles, viewer, ShapeOf(step, 0));
    return before ? Input(step, 0, *before, dtype) : std::nullopt;
  }

  std::optional<int> Elementwise(const Step& step, const TensorType& result,
                                 Roles roles) {
    Term term = {Kind::kElementwise, result.dtype};
    term.function = step.message->elementwise().function();
    if (!CanBound(term.function)) return std::nullopt;
    const int conditions = term.function == Fn::FUNCTION_WHERE ? 1 : 0;
    int count = static_cast<int>(step.inputs.size());
    absl::InlinedVector<kernels::Argument, 3> arguments;
    for (const int input : absl::MakeSpan(step.inputs).subspan(conditions)) {
      arguments.push_back(
          {types_.TypeOf(input)->dtype, graph_.values[input].scalar()});
    }
    const Dtype common = kernels::Promote(arguments);
    if (!IsFloat(common) ||
        (result.dtype != common && result.dtype != Dtype::kBool)) {
      return std::nullopt;
    }
    if (term.function == Fn::FUNCTION_POW) {
      const double power =
          arguments[1].weak ? arguments[1].weak->As<double>() : 0;
      if (power != 2 && power != 0.5) return std::nullopt;
      if (power == 2) term.function = Fn::FUNCTION_SQUARE;
      if (power == 2) count = 1;
    }
    for (int i = 0; i < count; ++i) {
      const Dtype dtype = i < conditions ? Dtype::kBool : common;
      const std::optional<int> operand =
          Input(step, i,
                BeforeBroadcast(roles, result.rank(), ShapeOf(step, i)), dtype);
      if (!operand || (i < conditions && terms_[*operand].dtype != dtype)) {
        return std::nullopt;
      }
      term.operands.push_back(*operand);
    }
    return Add(std::move(term));
  }

  std::optional<int> Sum(const Step& step, Dtype dtype, Roles roles) {
    const v1::Reduce& op = step.message->reduce();
    const bool mean = op.function() == v1::Reduce::FUNCTION_MEAN;
    if (!mean && op.function() != v1::Reduce::FUNCTION_SUM) return std::nullopt;
    return Fold(step, op, {mean ? Kind::kMean : Kind::kSum, dtype}, roles);
  }

  template <typename Op>
  std::optional<int> Fold(const Step& step, const Op& op, Term term,
                          Roles roles) {
    const ShapeView shape = ShapeOf(step, 0);
    const Axes axes = *ops::AxesOrAll(op.has_axis(), op.axis(), shape.size());
    const auto before = BeforeReduction(roles, shape, axes, op.keepdims());
    return before ? Unary(step, std::move(term), *before) : std::nullopt;
  }

  std::optional<int> Normalize(const Step& step, const TensorType& result,
                               Roles roles) {
    const v1::Normalize& op = step.message->normalize();
    const Axes axes =
        op.has_dim() ? *ResolveAxes(op.dim().values(), result.rank()) : Axes{1};
    if ((op.has_p() && op.p() != 2) || roles.width < roles.row ||
        OnlyLongAxis(result.shape, axes) != roles.width) {
      return std::nullopt;
    }
    const double eps = op.has_eps() ? op.eps() : 1e-12;
    return Unary(step, {Kind::kNormalize, result.dtype, {}, {}, eps}, roles);
  }

  std::optional<int> Unary(const Step& step, Term term, Roles roles) {
    const std::optional<int> operand = Input(step, 0, roles, term.dtype);
    if (!operand) return std::nullopt;
    term.operands = {*operand};
    return Add(std::move(term));
  }

  // Every product becomes vecdot's arithmetic, in which a row's result does not
  // depend on where the row is, as a matrix kernel's may.
  std::optional<int> Product(const Step& step, Dtype dtype, Roles roles) {
    if (step.inputs.size() != 2) return std::nullopt;
    const auto before =
        BeforeProduct(roles, *step.message, ShapeOf(step, 0), ShapeOf(step, 1));
    if (!before) return std::nullopt;
    const Dtype compute = ComputeDtype(dtype);
    Term product = {Kind::kElementwise, compute, {}, Fn::FUNCTION_MULTIPLY};
    for (int i = 0; i < 2; ++i) {
      const std::optional<int> factor =
          Cast(Cast(Input(step, i, (*before)[i], dtype), dtype), compute);
      if (!factor) return std::nullopt;
      product.operands.push_back(*factor);
    }
    return Cast(Add({Kind::kSum, compute, {Add(std::move(product))}}), dtype);
  }

  std::optional<int> Cast(std::optional<int> term, Dtype dtype) {
    if (!term || terms_[*term].dtype == dtype) return term;
    return Add({Kind::kCast, dtype, {*term}});
  }

  // Equal terms get one number, so that (x - q) * (x - q) is a square.
  int Add(Term term) {
    const auto same = std::ranges::find(terms_, term);
    if (same != terms_.end() && term.kind != Kind::kNumber) {
      return static_cast<int>(same - terms_.begin());
    }
    Sources sources = {term.kind == Kind::kRow, term.roles.has_width()};
    for (const int operand : term.operands) {
      sources.row |= sources_[operand].row;
      sources.vector |= sources_[operand].vector;
    }
    sources_.push_back(sources);
    terms_.push_back(std::move(term));
    return static_cast<int>(terms_.size()) - 1;
  }

  ShapeView ShapeOf(const Step& step, int input) {
    return types_.TypeOf(step.inputs[input])->shape;
  }

  // Whether one of the pairs has a use that is not on the way to `scores`.
  bool PairsEscape(int scores) {
    std::ranges::sort(pairs_);
    pairs_.erase(std::ranges::unique(pairs_).begin(), pairs_.end());
    return std::ranges::any_of(pairs_, [&](int pair) {
      int64_t uses = pair == scores ? 1 : 0;
      for (const int user : pairs_) {
        uses += std::ranges::count(
            graph_.steps[graph_.values[user].producer].inputs, pair);
      }
      return uses != graph_.values[pair].uses;
    });
  }

  const Graph& graph_;
  const int begin_;
  UnmaskedTypes& types_;
  ScoresOfRows found_;
  RowScore terms_;  // With some that led nowhere.
  std::vector<Sources> sources_;
  std::vector<int> pairs_;  // The values that come from a row and a query.
  int visits_ = 0;
  int depth_ = 0;
};

}  // namespace

std::optional<ScoresOfRows> ReadScores(const Graph& graph, int begin,
                                       UnmaskedTypes& types, int scores,
                                       Roles roles) {
  return Reader(graph, begin, types).Read(scores, roles);
}

}  // namespace tensord::program
