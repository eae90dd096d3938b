#include "core/kernels/reduce/terms.h"

#include <string_view>

#include "core/kernels/elementwise/node.h"

namespace tensord::kernels {
namespace {

// The operand of the input's last step, if that step has this name.
const Expression* Behind(const Expression& input, std::string_view name) {
  const Expression::Node* node = input.node();
  return node != nullptr && node->name == name &&
                 node->operands[0].scalar() == nullptr
             ? node->operands.data()
             : nullptr;
}

Terms Plain(Fold fold, const Expression& input) {
  return {input, input.dtype(), FoldLoopsFor(fold, input.dtype())};
}

// Short integers that are widened to 64 bits are first summed in fewer bits, of
// which a vector holds more.
Terms OfIntegerSum(const Expression& input, const Extents& extents) {
  const Expression* narrow = Behind(input, Expression::Node::kCast);
  Terms terms = Plain(Fold::kSum, input);
  if (SizeOf(input.dtype()) < 8 || narrow == nullptr ||
      IsInexact(narrow->dtype()) || SizeOf(narrow->dtype()) > 2) {
    return terms;
  }
  const bool bools = narrow->dtype() == Dtype::kBool;
  if ((bools || narrow->dtype() == Dtype::kU8) && extents.inner == 1 &&
      extents.along >= 128) {
    terms.elements = *narrow;
    terms.loops.rows = SumRowsOfBytes;
    return terms;
  }
  if (bools)
    return {*narrow, Dtype::kU8, FoldLoopsFor(Fold::kSum, Dtype::kU8), 128};
  terms = Plain(Fold::kSum, Cast(*narrow, Dtype::kI32));
  terms.most = 1 << 15;
  return terms;
}

Terms OfFloatRows(const Expression& input, int64_t length) {
  const Expression* squared = Behind(input, "square");
  const Expression* halves = Behind(input, Expression::Node::kCast);
  const Expression* read = &input;
  if (squared != nullptr) {
    read = squared;
  } else if (halves != nullptr && IsHalf(halves->dtype())) {
    read = halves;
  }
  const GroupSums groups = GroupSumsFor(read->dtype(), squared != nullptr);
  Terms terms = Plain(Fold::kSum, input);
  if (length > kTile || (read != &input && length % groups.group == 0)) {
    terms.elements = *read;
    terms.groups = groups;
  }
  return terms;
}

}  // namespace

Terms TermsOf(Fold fold, const Expression& input, const Extents& extents) {
  if (fold == Fold::kSum && IsInteger(input.dtype()))
    return OfIntegerSum(input, extents);
  if (fold == Fold::kSum && IsFloat(input.dtype()) && extents.inner == 1)
    return OfFloatRows(input, extents.along);
  return Plain(fold, input);
}

}  // namespace tensord::kernels
