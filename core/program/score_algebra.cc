#include "core/program/score_algebra.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tensord::program {
namespace {

using Formula = kernels::ScoreFormula;
using Op = Formula::Op;
using Fn = v1::Elementwise;
using Kind = Term::Kind;

// clang-format off
constexpr std::pair<Fn::Function, Op> kSameOps[] = {
    {Fn::FUNCTION_NEGATIVE, Op::kNegate},   {Fn::FUNCTION_ABS,      Op::kAbs},
    {Fn::FUNCTION_SQUARE,   Op::kSquare},   {Fn::FUNCTION_SQRT,     Op::kSqrt},
    {Fn::FUNCTION_ADD,      Op::kAdd},      {Fn::FUNCTION_SUBTRACT, Op::kSubtract},
    {Fn::FUNCTION_MULTIPLY, Op::kMultiply}, {Fn::FUNCTION_DIVIDE,   Op::kDivide},
    {Fn::FUNCTION_MINIMUM,  Op::kMinimum},  {Fn::FUNCTION_MAXIMUM,  Op::kMaximum},
    {Fn::FUNCTION_WHERE,    Op::kWhere},
};
// Those that Algebra::Composed writes with several ops.
constexpr Fn::Function kComposed[] = {
    Fn::FUNCTION_POSITIVE, Fn::FUNCTION_RECIPROCAL, Fn::FUNCTION_POW,  Fn::FUNCTION_CLIP,
    Fn::FUNCTION_GREATER,  Fn::FUNCTION_GREATER_EQUAL, Fn::FUNCTION_LESS, Fn::FUNCTION_LESS_EQUAL,
    Fn::FUNCTION_EQUAL,    Fn::FUNCTION_NOT_EQUAL,
};
// clang-format on

std::optional<Op> SameOp(Fn::Function function) {
  for (const auto& [same, op] : kSameOps) {
    if (same == function) return op;
  }
  return std::nullopt;
}

// What a term is. In a vector's form r is the row, scaled or not, and v is the
// query's vector.
struct Form {
  enum Shape {
    kNumber,
    kVector,             // v
    kRow,                // r
    kDifference,         // r - v, or v - r
    kProduct,            // r v
    kSquare,             // r r
    kSquaredDifference,  // (r - v) (r - v)
  };

  Form As(Shape other) const { return {other, number, scaling, vector}; }

  Shape shape = kNumber;
  int number =
      -1;  // The instruction that gives the number, or the row's scale.
  std::optional<Op> scaling;  // kMultiply or kDivide.
  int vector = -1;            // Among the given terms.
};

bool IsFold(Kind kind) {
  return kind == Kind::kSum || kind == Kind::kMean || kind == Kind::kNorm;
}

// Covers a sum in any order, both the user's and the search's own, and a few
// roundings of each element before it.
Formula::Tolerance ToleranceOf(const RowScore& score, Dtype own,
                               int64_t width) {
  double of_sums = 0;
  double of_elements = 0;
  double underflow = 0;
  double limit = std::sqrt(FloatLimitsOf(own).highest) / 8;
  const auto cover = [&](Dtype dtype) {
    const FloatLimits stored = FloatLimitsOf(dtype);
    const FloatLimits summed = FloatLimitsOf(ComputeDtype(dtype));
    of_sums = std::max(of_sums, summed.epsilon / 2);
    of_elements = std::max(of_elements, stored.epsilon / 2);
    underflow = std::max({underflow, summed.smallest_normal,
                          stored.smallest_normal * stored.epsilon});
    // The square of the sum of two such norms is finite.
    limit = std::min(limit, std::sqrt(stored.highest) / 2.25);
  };
  cover(own);
  std::vector<bool> wide;
  for (const Term& term : score) {
    const bool of_wide = std::ranges::any_of(
        term.operands, [&](int operand) { return wide[operand]; });
    if (IsFold(term.kind) || term.function == Fn::FUNCTION_POW) {
      cover(ComputeDtype(term.dtype));
    } else if (of_wide) {
      cover(term.dtype);
    }
    wide.push_back(term.kind == Kind::kRow || term.roles.has_width() ||
                   (of_wide && !IsFold(term.kind)));
  }
  // A sum of n terms is off by at most about n roundings. There are two sums,
  // and the third share is for the products of errors and the bounds' own few
  // roundings. Those do not shrink with n, hence the 16 further terms. An
  // element is scaled, subtracted and squared: five roundings, since squaring
  // doubles the first two, and 8 leaves room for their products.
  const auto terms = static_cast<double>(width);
  return {.relative = 3 * (terms + 16) * of_sums + 8 * of_elements,
          .absolute = 4 * terms * underflow,
          .limit = limit};
}

class Algebra {
 public:
  Algebra(const RowScore& score, int64_t width) : score_(score), width_(width) {
    const bool has_f64 =
        std::ranges::find(score, Dtype::kF64, &Term::dtype) != score.end();
    formula().dtype = has_f64 ? Dtype::kF64 : Dtype::kF32;
    formula().tolerance = ToleranceOf(score, formula().dtype, width);
  }

  std::optional<BoundedScore> Run() && {
    for (const Term& term : score_) {
      const std::optional<Form> form = FormOf(term);
      if (!form) return std::nullopt;
      forms_.push_back(*form);
    }
    auto& instructions = formula().instructions;
    instructions.resize(forms_.back().number + 1);
    MarkNans();
    if (bounded_.vector < 0 ||
        instructions.size() > Formula::kMostInstructions) {
      return std::nullopt;
    }
    return std::move(bounded_);
  }

 private:
  Formula& formula() { return bounded_.formula; }

  int Emit(const Formula::Instruction& instruction) {
    formula().instructions.push_back(instruction);
    return static_cast<int>(formula().instructions.size()) - 1;
  }
  int Emit(Op op, int a = -1, int b = -1, int c = -1) {
    return Emit(Formula::Instruction{op, {a, b, c}});
  }
  int Constant(double number) {
    return Emit({.op = Op::kConstant, .number = number});
  }
  int Round(int a, Dtype dtype) {
    if (dtype == formula().dtype || dtype == Dtype::kBool) return a;
    return Emit({.op = Op::kRound, .operands = {a, -1, -1}, .dtype = dtype});
  }
  // As an op's result is: f16 and bf16 are computed in f32.
  Form Result(int a, Dtype dtype) {
    if (IsHalf(dtype)) a = Round(a, Dtype::kF32);
    return {.number = Round(a, dtype)};
  }

  std::optional<Form> FormOf(const Term& term) {
    if (term.kind == Kind::kRow) return Form{Form::kRow};
    if (term.kind == Kind::kGiven) return Given(term);
    if (term.kind == Kind::kNumber)
      return Form{.number = Constant(term.number)};
    if (std::ranges::all_of(term.operands, [this](int operand) {
          return forms_[operand].shape == Form::kNumber;
        })) {
      return OfNumbers(term);
    }
    // A vector's error is known only while it does not narrow.
    const Dtype from = score_[term.operands[0]].dtype;
    if (!IsFloat(term.dtype) || Promote(from, term.dtype) != term.dtype) {
      return std::nullopt;
    }
    const Form& first = forms_[term.operands[0]];
    switch (term.kind) {
      case Kind::kCast:
        return first;
      case Kind::kElementwise:
        return OfVectors(term, first, forms_[term.operands.back()]);
      case Kind::kNormalize:
        return Normalized(term, first);
      default:
        return Folded(term, first);
    }
  }

  Form Given(const Term& term) {
    const int given = given_count_++;
    if (term.roles.has_width())
      return {.shape = Form::kVector, .vector = given};
    const auto column = static_cast<double>(bounded_.columns.size());
    bounded_.columns.push_back(given);
    return {.number = Emit({.op = Op::kColumn, .number = column})};
  }

  std::optional<Form> OfNumbers(const Term& term) {
    std::array<int, 3> x = {-1, -1, -1};
    for (size_t i = 0; i < term.operands.size(); ++i) {
      x[i] = forms_[term.operands[i]].number;
    }
    if (term.kind == Kind::kCast)
      return Form{.number = Round(x[0], term.dtype)};
    if (term.kind != Kind::kElementwise) return std::nullopt;
    const std::optional<Op> op = SameOp(term.function);
    return Result(op ? Emit(*op, x[0], x[1], x[2]) : Composed(term.function, x),
                  term.dtype);
  }

  int Composed(Fn::Function function, const std::array<int, 3>& x) {
    const auto [a, b, c] = x;
    switch (function) {
      case Fn::FUNCTION_RECIPROCAL:
        return Emit(Op::kDivide, Constant(1), a);
      case Fn::FUNCTION_POW:  // To the power of 0.5, with a few ulps of error.
        return Blurred(Emit(Op::kSqrt, a));
      case Fn::FUNCTION_CLIP:
        return Emit(Op::kMinimum, Emit(Op::kMaximum, a, b), c);
      case Fn::FUNCTION_GREATER:
      case Fn::FUNCTION_GREATER_EQUAL:
        return NotNegative(Emit(Op::kCompare, a, b));
      case Fn::FUNCTION_LESS:
      case Fn::FUNCTION_LESS_EQUAL:
        return NotNegative(Emit(Op::kCompare, b, a));
      case Fn::FUNCTION_NOT_EQUAL:
        return Emit(Op::kAbs, Emit(Op::kCompare, a, b));
      case Fn::FUNCTION_EQUAL:
        return Emit(Op::kMultiply, Emit(Op::kCompare, a, b), Constant(0));
      default:
        return a;
    }
  }

  // For a function of one operand, `a` and `b` are both that.
  std::optional<Form> OfVectors(const Term& term, Form a, Form b) {
    const Fn::Function function = term.function;
    if (function == Fn::FUNCTION_NEGATIVE) {
      return Scaled(a, Op::kMultiply, Constant(-1));
    }
    if (function == Fn::FUNCTION_DIVIDE && b.shape == Form::kNumber) {
      return Scaled(a, Op::kDivide, b.number);
    }
    const bool multiplies = function == Fn::FUNCTION_MULTIPLY;
    if (function == Fn::FUNCTION_SQUARE ||
        (multiplies && term.operands[0] == term.operands[1])) {
      return Squared(a);
    }
    if (b.shape == Form::kRow) std::swap(a, b);
    if (multiplies && b.shape == Form::kNumber) {
      return Scaled(a, Op::kMultiply, b.number);
    }
    if (a.shape != Form::kRow || b.shape != Form::kVector) return std::nullopt;
    a.vector = b.vector;
    if (multiplies) return a.As(Form::kProduct);
    if (function == Fn::FUNCTION_SUBTRACT) return a.As(Form::kDifference);
    return std::nullopt;
  }

  static std::optional<Form> Scaled(const Form& row, Op scaling, int scale) {
    if (row.shape != Form::kRow || row.scaling) return std::nullopt;
    return Form{Form::kRow, scale, scaling};
  }

  static std::optional<Form> Squared(const Form& form) {
    if (form.shape == Form::kRow) return form.As(Form::kSquare);
    if (form.shape != Form::kDifference) return std::nullopt;
    return form.As(Form::kSquaredDifference);
  }

  std::optional<Form> Normalized(const Term& term, const Form& row) {
    const int norm = Emit(Op::kRowNorm);
    const int divisor = Emit(Op::kMaximum, norm, Constant(term.number));
    // The op rounds the norm and eps in its own dtype, which may be narrower.
    return Scaled(row, Op::kDivide, Blurred(divisor));
  }

  std::optional<Form> Folded(const Term& term, const Form& form) {
    if (term.kind == Kind::kNorm && form.shape == Form::kRow && !form.scaling) {
      return Result(Emit(Op::kRowNorm), term.dtype);
    }
    const std::optional<Form> terms =
        term.kind == Kind::kNorm ? Squared(form) : form;
    std::optional<int> sum = terms ? SumOf(*terms) : std::nullopt;
    if (!sum) return std::nullopt;
    if (term.kind == Kind::kNorm) sum = Emit(Op::kSqrt, *sum);
    if (term.kind == Kind::kMean) {
      sum = Emit(Op::kDivide, *sum, Constant(static_cast<double>(width_)));
    }
    return Result(*sum, term.dtype);
  }

  std::optional<int> SumOf(const Form& form) {
    if (form.shape == Form::kSquare) {
      return NotNegative(Blurred(Emit(Op::kSquare, NormOf(form))));
    }
    const bool distance = form.shape == Form::kSquaredDifference;
    if (!distance && form.shape != Form::kProduct) return std::nullopt;
    const Formula::Measure measure = distance && !form.scaling
                                         ? Formula::Measure::kSquaredDistance
                                         : Formula::Measure::kDot;
    if (bounded_.vector >= 0 &&
        (bounded_.vector != form.vector || formula().measure != measure)) {
      return std::nullopt;
    }
    bounded_.vector = form.vector;
    formula().measure = measure;
    const int measured = Emit(Op::kMeasure);
    if (!form.scaling) return measured;
    const int dot = Emit(*form.scaling, measured, form.number);
    return distance ? ScaledDistance(form, dot) : ScaledDot(form, dot);
  }

  // An element that underflows as it is scaled is then multiplied by the
  // query's.
  int ScaledDot(const Form& form, int dot) {
    const Formula::Tolerance& tolerance = formula().tolerance;
    const int floor = Constant(tolerance.absolute / tolerance.relative);
    const int norm = Emit(Op::kAdd, NormOf(form), floor);
    return Emit(Op::kBlur, dot,
                Emit(Op::kMultiply, norm, Emit(Op::kQueryNorm)));
  }

  // |r - v|^2 = |r|^2 + |v|^2 - 2 r . v
  int ScaledDistance(const Form& form, int dot) {
    const int row = Emit(Op::kSquare, NormOf(form));
    const int vector = Emit(Op::kSquare, Emit(Op::kQueryNorm));
    const int squares = Emit(Op::kAdd, row, vector);
    const int sum = Emit(Op::kSubtract, squares, Emit(Op::kAdd, dot, dot));
    return NotNegative(Emit(Op::kBlur, sum, Emit(Op::kAdd, squares, squares)));
  }

  // Of the form's row.
  int NormOf(const Form& form) {
    const int norm = Emit(Op::kRowNorm);
    if (!form.scaling) return norm;
    return Emit(Op::kLimit,
                Emit(Op::kAbs, Emit(*form.scaling, norm, form.number)));
  }

  // Says where a constant NaN makes the score NaN, as in where(mask, x, nan).
  void MarkNans() {
    const int count = static_cast<int>(formula().instructions.size());
    std::vector<int> flags(count);
    for (int i = 0; i < count; ++i) flags[i] = NanFlag(i, flags);
    if (flags.back() >= 0) {
      Emit(Op::kNanIf, count - 1, flags.back());
    } else {
      formula().instructions.resize(count);
    }
  }

  // An instruction that is 1 only where the one at `index` is NaN, or else -1.
  // `flags` has those of the earlier ones.
  int NanFlag(int index, const std::vector<int>& flags) {
    const Formula::Instruction instruction = formula().instructions[index];
    const auto [a, b, c] = instruction.operands;
    switch (instruction.op) {
      case Op::kConstant:
        return std::isnan(instruction.number) ? Constant(1) : -1;
      case Op::kNegate:
      case Op::kAbs:
      case Op::kSquare:
      case Op::kSqrt:
      case Op::kRound:
        return flags[a];
      case Op::kAdd:
      case Op::kSubtract:
      case Op::kMultiply:
      case Op::kDivide:
        return std::max(flags[a], flags[b]);
      case Op::kWhere: {
        if (flags[b] < 0 && flags[c] < 0) return -1;
        const int never = Constant(0);
        return Emit(Op::kWhere, a, flags[b] < 0 ? never : flags[b],
                    flags[c] < 0 ? never : flags[c]);
      }
      default:
        return -1;
    }
  }

  int Blurred(int a) { return Emit(Op::kBlur, a, Emit(Op::kAbs, a)); }
  int NotNegative(int a) { return Emit(Op::kMaximum, a, Constant(0)); }

  const RowScore& score_;
  const int64_t width_;
  BoundedScore bounded_;
  std::vector<Form> forms_;
  int given_count_ = 0;
};

}  // namespace

bool CanBound(v1::Elementwise::Function function) {
  return SameOp(function) || std::ranges::count(kComposed, function) > 0;
}

std::optional<BoundedScore> Bound(const RowScore& score, int64_t width) {
  return Algebra(score, width).Run();
}

}  // namespace tensord::program
