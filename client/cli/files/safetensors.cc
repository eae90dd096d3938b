// The safetensors format: the length of a JSON header, the header, and then the
// tensors' bytes.

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files/archive.h"
#include "client/cli/terminal/text.h"
#include "nlohmann/json.hpp"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

constexpr std::string_view kMetadata = "__metadata__";
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

// An 8-bit float format. Every value of each is also one of f16.
struct Fp8 {
  double Decode(uint8_t bits) const {
    const int exponent = (bits & 0x7F) >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    const double sign = bits & 0x80 ? -1 : 1;
    if (bits == 0x80 && least_special > 0x7F) return NAN;
    if ((bits & 0x7F) >= least_special)
      return fraction == 0 ? sign * INFINITY : NAN;
    return sign * std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                             std::max(exponent, 1) - bias - fraction_bits);
  }

  std::string_view code;
  int fraction_bits;
  int bias;
  // The least magnitude that is not finite. With none, NaN stands in for -0.
  int least_special;
};
constexpr Fp8 kFp8Formats[] = {{"F8_E4M3", 3, 7, 0x7F},
                               {"F8_E5M2", 2, 15, 0x7C},
                               {"F8_E4M3FNUZ", 3, 8, 0x80},
                               {"F8_E5M2FNUZ", 2, 16, 0x80}};

absl::Status Widen(const Fp8& format, const Producer& write, Sink sink) {
  uint16_t halves[256];
  for (int bits = 0; bits < 256; ++bits)
    halves[bits] =
        std::bit_cast<uint16_t>(static_cast<_Float16>(format.Decode(bits)));
  std::vector<uint16_t> widened;
  return write([&](std::string_view piece) {
    widened.resize(piece.size());
    std::ranges::transform(piece, widened.begin(),
                           [&](uint8_t bits) { return halves[bits]; });
    return sink(client::BytesOf(widened));
  });
}

// A tensor as the header describes it.
struct Entry {
  absl::Status Parse(const nlohmann::json& json, int64_t data_bytes) {
    const auto sizes = [&json](const char* key, std::vector<int64_t>& values) {
      if (!json.contains(key) || !json[key].is_array()) return false;
      for (const nlohmann::json& item : json[key])
        values.push_back(item.is_number_unsigned() ? item.get<int64_t>() : -1);
      return std::ranges::all_of(values, [](int64_t n) { return n >= 0; });
    };
    if (!sizes("shape", shape) || !sizes("data_offsets", offsets) ||
        offsets.size() != 2 || offsets[0] > offsets[1]) {
      return absl::InvalidArgumentError(
          "its shape or its data_offsets is not a list of sizes");
    }
    if (!json.contains("dtype") || !json["dtype"].is_string())
      return absl::InvalidArgumentError("it has no dtype");
    code = json["dtype"];
    if (offsets[1] > data_bytes)
      return absl::InvalidArgumentError("the file is cut short");
    fp8 = std::ranges::find(kFp8Formats, code, &Fp8::code);
    dtype = is_fp8() ? v1::DTYPE_U8
                     : client::DtypeFromName(absl::AsciiStrToLower(code));
    if (dtype == v1::DTYPE_STRING) dtype.reset();  // The format has none.
    if (!dtype) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                          client::ByteCount(*dtype, shape));
    if (offsets[1] - offsets[0] == bytes) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "it takes ", bytes, " bytes, which its data_offsets do not span"));
  }

  absl::StatusOr<TensorSource> Open(InputFile& file, std::string_view data,
                                    const ReadOptions& options) const {
    if (!dtype)
      return absl::UnimplementedError("tensord has no dtype for " +
                                      Quote(code));
    const Producer bytes =
        file.Bytes(data.substr(offsets[0], offsets[1] - offsets[0]));
    if (!is_fp8()) return TensorSource{*dtype, shape, bytes};
    options.note(absl::StrCat("widened ", code, " to f16, which is exact"));
    return TensorSource{v1::DTYPE_F16, shape,
                        std::bind_front(Widen, *fp8, bytes)};
  }

  bool is_fp8() const { return fp8 != std::end(kFp8Formats); }

  std::string code;
  std::optional<v1::Dtype> dtype;  // As it lies in the file: FP8 is bytes.
  const Fp8* fp8 = nullptr;
  std::vector<int64_t> shape;
  std::vector<int64_t> offsets;
};

}  // namespace

absl::StatusOr<std::vector<ArchiveEntry>> ReadSafetensors(InputFile& file) {
  const std::string_view contents = file.contents();
  uint64_t length = 0;
  contents.copy(reinterpret_cast<char*>(&length), sizeof(length));
  nlohmann::json header;
  if (length <= kMaxHeaderBytes && 8 + length <= contents.size()) {
    header = nlohmann::json::parse(contents.substr(8, length), nullptr,
                                   /*allow_exceptions=*/false);
  }
  if (!header.is_object()) {
    return absl::InvalidArgumentError(
        "this is neither a safetensors nor a .npz file, or its header is "
        "damaged");
  }
  header.erase(kMetadata);
  const std::string_view data = contents.substr(8 + length);
  std::multimap<std::vector<int64_t>, ArchiveEntry> by_offsets;
  for (const auto& [name, json] : header.items()) {
    Entry entry;
    if (const absl::Status status = entry.Parse(json, data.size());
        !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quote(name), ": ", status.message()));
    }
    by_offsets.insert(
        {entry.offsets,
         {name, std::bind_front(&Entry::Open, entry, std::ref(file), data)}});
  }
  std::vector<ArchiveEntry> entries;
  int64_t covered = 0;
  for (auto& [offsets, entry] : by_offsets) {
    if (std::exchange(covered, offsets[1]) != offsets[0]) {
      return absl::InvalidArgumentError(
          Quote(entry.name) +
          " does not begin where the tensor before it ends");
    }
    entries.push_back(std::move(entry));
  }
  if (covered != data.size())
    return absl::InvalidArgumentError("bytes follow its last tensor");
  return entries;
}

absl::Status WriteSafetensors(absl::Span<const NamedTensor> tensors,
                              OutputFile& file) {
  nlohmann::json entries = nlohmann::json::object();
  int64_t offset = 0;
  for (const auto& [name, source] : tensors) {
    if (source.dtype == v1::DTYPE_STRING) {
      return absl::InvalidArgumentError(
          absl::StrCat("safetensors cannot hold ", Quote(name),
                       ", which is strings; .npz can"));
    }
    if (source.dtype == v1::DTYPE_C128 || name == kMetadata || !IsUtf8(name)) {
      return absl::InvalidArgumentError(
          absl::StrCat("safetensors cannot hold ", Quote(name),
                       ": it has no c128, and reserves ", kMetadata));
    }
    ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                          client::ByteCount(source.dtype, source.shape));
    entries[name] = {
        {"dtype", absl::AsciiStrToUpper(client::DtypeName(source.dtype))},
        {"shape", source.shape},
        {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string header = entries.dump();
  header.append(-header.size() % 8, ' ');
  const std::array<uint64_t, 1> length = {header.size()};
  ABSL_RETURN_IF_ERROR(
      file.Write(absl::StrCat(client::BytesOf(length), header)));
  for (const NamedTensor& tensor : tensors) {
    ABSL_RETURN_IF_ERROR(tensor.source.write(
        [&file](std::string_view bytes) { return file.Write(bytes); }));
  }
  return absl::OkStatus();
}

}  // namespace tensord::cli
