#include "core/kernels/elementwise/function_table.h"

#include "absl/base/no_destructor.h"
#include "core/kernels/simd/target.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/function_table.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
// clang-format on

namespace tensord::kernels::HWY_NAMESPACE {
namespace {

// A table for each target, since tests switch between them.
const FunctionTable* GetTable() {
  static const absl::NoDestructor<FunctionTable> table([] {
    FunctionTable rows;
    tensord::kernels::DefineActivations(rows);
    tensord::kernels::DefineArithmetic(rows);
    tensord::kernels::DefineComplexes(rows);
    tensord::kernels::DefineDivisions(rows);
    tensord::kernels::DefineLogic(rows);
    tensord::kernels::DefineTranscendentals(rows);
    return rows;
  }());
  return table.get();
}

int64_t Target() { return HWY_TARGET; }

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(GetTable);
HWY_EXPORT(Target);

const Function* FindFunction(std::string_view name) {
  const FunctionTable& table = *HWY_DYNAMIC_DISPATCH(GetTable)();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

std::string_view InstructionSet() {
  const int64_t target = HWY_DYNAMIC_DISPATCH(Target)();
  return target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
}

}  // namespace tensord::kernels
#endif
