// The programs of one request all read one snapshot, so none sees what another
// writes. This refuses those whose order says that one should.
//
// A call's reads and writes take place at its step, after its arguments are
// read. A program's own writes have no step, and take place as early as they
// can: a store once its value exists, and a deletion after the last of the
// program's own steps that reads the name.

#ifndef TENSORD_CORE_PROGRAM_WRITE_ORDER_H_
#define TENSORD_CORE_PROGRAM_WRITE_ORDER_H_

#include "absl/status/status.h"
#include "core/program/linkage.h"

namespace tensord::program {

// UNSEEN_WRITE if one program reads a name after another has written it. Its
// details are the `name`, and the `reader` and the `writer` unless that is the
// request. It looks at each program once however often that is called, and at
// none unless there are both calls and writes.
absl::Status CheckWriteOrder(const v1::Program& request,
                             const Linkage& linkage);
absl::Status CheckWriteOrder(const StoredProgram& program,
                             const Linkage& linkage);

}  // namespace tensord::program

#endif  // TENSORD_CORE_PROGRAM_WRITE_ORDER_H_
