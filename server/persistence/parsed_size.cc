#include "server/persistence/parsed_size.h"

#include "google/protobuf/io/coded_stream.h"

namespace tensord::persistence {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

constexpr int64_t kMessageBytes = 2 * kMaxParsedBytesPerByte;
constexpr int64_t kStringBytes = 48;
constexpr int64_t kNumberBytes = 16;

enum WireType { kVarint, kFixed64, kDelimited, kGroup, kGroupEnd, kFixed32 };

bool AddFields(CodedInputStream& input, const Descriptor* type, int64_t& bytes);

// `field` is null if it is unknown.
bool AddDelimited(CodedInputStream& input, const FieldDescriptor* field,
                  int64_t& bytes) {
  int size = 0;
  if (!input.ReadVarintSizeAsInt(&size)) return false;
  if (field == nullptr || field->message_type() == nullptr) {
    // One byte of a list of integers can become eight.
    const bool widens = field != nullptr && field->is_packable() &&
                        field->cpp_type() != FieldDescriptor::CPPTYPE_FLOAT &&
                        field->cpp_type() != FieldDescriptor::CPPTYPE_DOUBLE;
    if (!input.Skip(size)) return false;
    bytes += kStringBytes + int64_t{size} * (widens ? 8 : 1);
    return true;
  }
  bytes += kMessageBytes;
  const auto [outer, depth_left] =
      input.IncrementRecursionDepthAndPushLimit(size);
  return depth_left >= 0 && AddFields(input, field->message_type(), bytes) &&
         input.DecrementRecursionDepthAndPopLimit(outer);
}

// `type` is null in a group, which no message of the protocol has.
bool AddFields(CodedInputStream& input, const Descriptor* type,
               int64_t& bytes) {
  while (const uint32_t tag = input.ReadTag()) {
    uint64_t number = 0;
    bool read = true;
    switch (tag & 7) {
      case kDelimited:
        if (!AddDelimited(input,
                          type ? type->FindFieldByNumber(tag >> 3) : nullptr,
                          bytes)) {
          return false;
        }
        continue;
      case kVarint:
        read = input.ReadVarint64(&number);
        break;
      case kFixed64:
        read = input.Skip(8);
        break;
      case kFixed32:
        read = input.Skip(4);
        break;
      case kGroup:
        bytes += kStringBytes;
        read =
            input.IncrementRecursionDepth() && AddFields(input, nullptr, bytes);
        input.DecrementRecursionDepth();
        break;
      default:
        return type == nullptr;
    }
    if (!read) return false;
    bytes += kNumberBytes;
  }
  return true;
}

}  // namespace

int64_t EstimateParsedBytes(google::protobuf::io::ZeroCopyInputStream& input,
                            const Descriptor& type) {
  CodedInputStream coded(&input);
  int64_t bytes = 0;
  AddFields(coded, &type, bytes);
  return bytes;
}

}  // namespace tensord::persistence
