// The safetensors format: the length of a JSON header, the header, and then the
// tensors' bytes.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/archive.h"
#include "client/cli/terminal/text.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kMetadata = "__metadata__";
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

struct Place {
  v1::Dtype dtype;
  std::vector<int64_t> shape;
  int64_t begin;
  int64_t end;
};

const pb::Value& Member(const pb::Value& object, std::string_view key) {
  const auto& members = object.struct_value().fields();
  const auto found = members.find(key);
  return found == members.end() ? pb::Value::default_instance() : found->second;
}

absl::StatusOr<std::vector<int64_t>> Sizes(const pb::Value& object,
                                           std::string_view key) {
  const auto invalid = [&] {
    return absl::InvalidArgumentError(
        absl::StrCat("its ", key, " is not a list of sizes"));
  };
  if (!Member(object, key).has_list_value()) return invalid();
  std::vector<int64_t> sizes;
  for (const pb::Value& item : Member(object, key).list_value().values()) {
    const double size = item.has_number_value() ? item.number_value() : -1;
    if (size < 0 || size >= 0x1p53 || size != std::trunc(size))
      return invalid();
    sizes.push_back(size);
  }
  return sizes;
}

absl::StatusOr<Place> ParsePlace(const pb::Value& entry, int64_t data_bytes) {
  const std::string& code = Member(entry, "dtype").string_value();
  const auto dtype = client::DtypeFromName(absl::AsciiStrToLower(code));
  if (!dtype)
    return absl::InvalidArgumentError(
        absl::StrCat("tensord has no dtype for ", Quote(code)));
  ABSL_ASSIGN_OR_RETURN(std::vector<int64_t> shape, Sizes(entry, "shape"));
  ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets,
                        Sizes(entry, "data_offsets"));
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, client::ByteCount(*dtype, shape));
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(client::TypeName(*dtype, shape), " takes ", bytes,
                     " bytes, which its data_offsets do not span"));
  }
  if (offsets[1] > data_bytes)
    return absl::InvalidArgumentError("the file is cut short");
  return Place{*dtype, std::move(shape), offsets[0], offsets[1]};
}

TensorSource ReadElements(InputFile& file, std::string_view bytes,
                          const Place& place, const ReadOptions& options) {
  const v1::Dtype dtype = place.dtype;
  if (options.dtype.value_or(dtype) == dtype)
    return {
        .dtype = dtype, .shape = place.shape, .read = CopyBytes(file, bytes)};
  return ElementByElement(
      dtype, place.shape, options,
      [&file, bytes, dtype](ElementWriter& writer, char* element) mutable {
        const char* original = bytes.data();
        bytes.remove_prefix(client::ElementSize(dtype));
        file.DoneBefore(bytes);
        return writer.Store(LoadElement(dtype, original), element);
      });
}

class Writer : public ArchiveWriter {
 public:
  explicit Writer(OutputFile& file) : file_(file) {}
  absl::Status Begin(const v1::TensorInfo&) override {
    return absl::OkStatus();
  }
  absl::Status Write(std::string_view bytes) override {
    return file_.Write(bytes);
  }
  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  OutputFile& file_;
};

}  // namespace

absl::StatusOr<std::vector<ArchiveEntry>> ReadSafetensors(InputFile& file) {
  const std::string_view contents = file.contents();
  uint64_t length = 0;
  contents.copy(reinterpret_cast<char*>(&length), sizeof(length));
  pb::Struct header;
  if (contents.size() < 8 ||
      length > std::min<uint64_t>(contents.size() - 8, kMaxHeaderBytes) ||
      !pb::json::JsonStringToMessage(contents.substr(8, length), &header)
           .ok()) {
    return absl::InvalidArgumentError(
        "this is neither a safetensors nor a .npz file, or its header is "
        "damaged");
  }
  const std::string_view data = contents.substr(8 + length);
  std::multimap<std::pair<int64_t, int64_t>, ArchiveEntry> by_place;
  for (const auto& [name, entry] : header.fields()) {
    if (name == kMetadata) continue;
    const absl::StatusOr<Place> place = ParsePlace(entry, data.size());
    if (!place.ok())
      return absl::InvalidArgumentError(
          absl::StrCat(Quote(name), ": ", place.status().message()));
    const auto open = [&file, data,
                       place = *place](const ReadOptions& options) {
      return ReadElements(file, data.substr(place.begin), place, options);
    };
    by_place.insert({{place->begin, place->end}, {name, open}});
  }
  std::vector<ArchiveEntry> entries;
  int64_t covered = 0;
  for (auto& [range, entry] : by_place) {
    if (range.first != covered) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quote(entry.name),
                       " does not begin where the tensor before it ends"));
    }
    covered = range.second;
    entries.push_back(std::move(entry));
  }
  if (covered != data.size())
    return absl::InvalidArgumentError("bytes follow its last tensor");
  return entries;
}

absl::StatusOr<std::unique_ptr<ArchiveWriter>> WriteSafetensors(
    absl::Span<const v1::TensorInfo> tensors, OutputFile& file) {
  JsonObject entries;
  int64_t offset = 0;
  for (const v1::TensorInfo& tensor : tensors) {
    if (tensor.dtype() == v1::DTYPE_C128 || tensor.name() == kMetadata) {
      return absl::InvalidArgumentError(
          absl::StrCat("safetensors cannot hold ", Quote(tensor.name()),
                       ": it has no c128, and reserves ", kMetadata));
    }
    ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                          client::ByteCount(tensor.dtype(), tensor.shape()));
    entries.Raw(
        tensor.name(),
        JsonObject()
            .String("dtype",
                    absl::AsciiStrToUpper(client::DtypeName(tensor.dtype())))
            .Raw("shape",
                 absl::StrCat("[", absl::StrJoin(tensor.shape(), ","), "]"))
            .Raw("data_offsets",
                 absl::StrCat("[", offset, ",", offset + bytes, "]"))
            .Finish());
    offset += bytes;
  }
  std::string header = entries.Finish();
  header.append(-header.size() % 8, ' ');
  const uint64_t length = header.size();
  ABSL_RETURN_IF_ERROR(
      file.Write({reinterpret_cast<const char*>(&length), sizeof(length)}));
  ABSL_RETURN_IF_ERROR(file.Write(header));
  return std::make_unique<Writer>(file);
}

}  // namespace tensord::cli
