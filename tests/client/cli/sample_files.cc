#include "tests/client/cli/sample_files.h"

#include "absl/strings/str_cat.h"
#include "client/cli/files/writer.h"
#include "tests/client/cli/scratch_folder.h"

namespace tensord::cli {

absl::StatusOr<v1::Tensor> Load(std::string_view name,
                                std::string_view contents,
                                const ReadOptions& options) {
  const ScratchFolder folder;
  ABSL_ASSIGN_OR_RETURN(TensorSource source,
                        OpenTensorFile(folder.Write(name, contents), options));
  v1::Tensor tensor;
  tensor.set_dtype(source.dtype);
  tensor.mutable_shape()->Assign(source.shape.begin(), source.shape.end());
  ABSL_RETURN_IF_ERROR(source.write([&](std::string_view piece) {
    tensor.mutable_data()->append(piece);
    return absl::OkStatus();
  }));
  return tensor;
}

std::string Read(std::string_view name, std::string_view contents,
                 const ReadOptions& options) {
  const absl::StatusOr<v1::Tensor> tensor = Load(name, contents, options);
  if (!tensor.ok()) return absl::StrCat("error: ", tensor.status().message());
  return absl::StrCat(client::DtypeName(tensor->dtype()), " ",
                      JsonValues(*tensor));
}

std::string Utf16(std::string_view ascii, bool big_endian) {
  std::string wide;
  for (const char c : ascii)
    wide += big_endian ? std::string{0, c} : std::string{c, 0};
  return wide;
}

std::string Npy(char version, std::string_view descr, bool fortran,
                std::string_view shape, std::string_view data) {
  const std::string header = absl::StrCat(
      "{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
      ", 'shape': ", shape, ", }\n");
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return absl::StrCat("\x93NUMPY", std::string{version, 0}, length, header,
                      data);
}

}  // namespace tensord::cli
