#include "server/grpc/string_fields.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/runtime/error.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "utf8_validity.h"

namespace tensord::rpc {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Whether the next `size` bytes are UTF-8; absent if there are fewer. It takes
// them in pieces, since nothing is charged for a copy.
std::optional<bool> ReadUtf8(CodedInputStream& input, int size) {
  constexpr int kPieceBytes = 4096;
  constexpr size_t kLongestCharacter = 4;
  std::string piece;
  std::string rest;
  for (; size > 0 && rest.size() < kLongestCharacter; size -= kPieceBytes) {
    if (!input.ReadString(&piece, std::min(size, kPieceBytes))) {
      return std::nullopt;
    }
    rest += piece;
    rest.erase(0, utf8_range::SpanStructurallyValid(rest));
  }
  return rest.empty();
}

// These two return false where the search ends. If that is at an invalid
// string, `path` has the way to it, such as ".inputs[1].literal.strings[0]".
bool SearchMessage(CodedInputStream& input, const Descriptor& type,
                   std::string& path);

bool SearchValue(CodedInputStream& input, const FieldDescriptor& field,
                 int index, std::string& path) {
  int size = 0;
  if (!input.ReadVarintSizeAsInt(&size)) return false;
  if (field.message_type() == nullptr) {
    const std::optional<bool> valid = ReadUtf8(input, size);
    if (!valid || *valid) return valid.has_value();
  } else {
    const auto [outer, depth_left] =
        input.IncrementRecursionDepthAndPushLimit(size);
    if (depth_left >= 0 && SearchMessage(input, *field.message_type(), path)) {
      return input.DecrementRecursionDepthAndPopLimit(outer);
    }
    if (path.empty()) return false;
  }
  path = absl::StrCat(".", field.name(),
                      field.is_repeated() ? absl::StrCat("[", index, "]") : "",
                      path);
  return false;
}

bool SearchMessage(CodedInputStream& input, const Descriptor& type,
                   std::string& path) {
  absl::flat_hash_map<const FieldDescriptor*, int> counts;
  while (const uint32_t tag = input.ReadTag()) {
    const FieldDescriptor* const field =
        type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    const bool may_hold_strings =
        field != nullptr &&
        (field->type() == FieldDescriptor::TYPE_STRING ||
         field->type() == FieldDescriptor::TYPE_MESSAGE) &&
        WireFormatLite::GetTagWireType(tag) ==
            WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    if (!(may_hold_strings ? SearchValue(input, *field, counts[field]++, path)
                           : WireFormatLite::SkipField(&input, tag))) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::Status CheckStringFields(grpc::ByteBuffer& bytes,
                               const Descriptor& type) {
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream coded(&reader);
  std::string path;
  SearchMessage(coded, type, path);
  if (path.empty()) return absl::OkStatus();
  return Error(Reason::kInvalidUtf8, type.name(), path, " is not UTF-8");
}

}  // namespace tensord::rpc
