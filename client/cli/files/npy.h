// NumPy's .npy format. ReadNpy, in reader.h, takes versions 1 to 3 in either
// byte order and either layout.

#ifndef TENSORD_CLIENT_CLI_FILES_NPY_H_
#define TENSORD_CLIENT_CLI_FILES_NPY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/reader.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// What a header says.
struct NpyFacts {
  v1::Dtype dtype = v1::DTYPE_UNSPECIFIED;
  int64_t element_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
  int64_t data_offset = 0;

  // Whether the elements can be sent as they lie.
  bool IsReady() const {
    return !big_endian && !fortran_order && dtype != v1::DTYPE_STRING;
  }
};

// Reads the header at the `start` of a file, and checks it against the file's
// size.
absl::StatusOr<NpyFacts> ParseNpyHeader(std::string_view start,
                                        int64_t file_bytes,
                                        const ReadOptions& options);

// The dtype in which a tensor is written. The format has no bf16.
inline v1::Dtype NpyDtype(v1::Dtype dtype) {
  return dtype == v1::DTYPE_BF16 ? v1::DTYPE_F32 : dtype;
}

// What goes before the elements. Strings have `width` characters each.
std::string NpyHeader(v1::Dtype dtype, client::Shape shape, int64_t width = 0);

// A tensor as a .npy file.
struct NpyFile {
  int64_t bytes;
  Producer write;
};
// Strings are read here once, for their width, and must not change afterwards.
absl::StatusOr<NpyFile> EncodeNpy(const TensorSource& source);

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_NPY_H_
