// The gap between what malloc has handed out and what is resident.

#ifndef TENSORD_CORE_RUNTIME_HEAP_H_
#define TENSORD_CORE_RUNTIME_HEAP_H_

#include <cstdint>

#include "core/runtime/budget.h"

namespace tensord::inline runtime {

// The memory that this process has in RAM now.
int64_t ResidentBytes();

// Gives the system what malloc has got back. By itself glibc returns only the
// end of a heap, so one small block can hold on to all that was freed before
// it.
void TrimHeap();

// Freed memory serves only the threads of its own heap, and never a mapping, so
// a process can outgrow a budget that it keeps to. This trims the heap in time,
// if it hears of all the memory that is put to new use under `root`.
// Thread-safe.
void ExpectResident(int64_t bytes, const Budget& root);

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_HEAP_H_
