// The table of elementwise functions, in parts so that they compile side
// by side. Each adds its rows with loops for the instruction set in use. The
// first to name a function gives its rule.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_TABLE_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_TABLE_H_

#include "core/kernels/elementwise/function.h"

namespace tensord::kernels {

void DefineActivations(FunctionTable& table);
void DefineArithmetic(FunctionTable& table);
void DefineComplexes(FunctionTable& table);
void DefineDivisions(FunctionTable& table);
void DefineLogic(FunctionTable& table);
void DefineTranscendentals(FunctionTable& table);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_FUNCTION_TABLE_H_
