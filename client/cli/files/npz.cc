// NumPy's .npz format: a zip archive with a .npy file for each tensor.

#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/files/archive.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/writer.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

// Deflate cannot do better than 258 bytes in 2 bits.
constexpr uint64_t kMaxCompression = 1032;

// Holds any header that NumPy writes for plain numbers, many times over.
constexpr int64_t kHeaderBytes = 64 << 10;

absl::Status Damaged(std::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat("the archive cannot be read: ", why));
}

// One file of the archive, read front to back.
class Member {
 public:
  static absl::StatusOr<Member> Open(std::shared_ptr<zip_t> archive,
                                     const zip_stat_t& facts) {
    zip_file_t* file = zip_fopen_index(archive.get(), facts.index, 0);
    if (file == nullptr) return Damaged(zip_strerror(archive.get()));
    return Member(std::move(archive), file, facts.size);
  }

  int64_t left() const { return left_; }

  // The checksum is verified with the last bytes.
  absl::Status Read(absl::Span<char> chunk) {
    left_ -= std::ssize(chunk);
    const int64_t size = zip_fread(file_.get(), chunk.data(), chunk.size());
    char extra = 0;
    const int64_t more =
        size >= 0 && left_ == 0 ? zip_fread(file_.get(), &extra, 1) : 0;
    if (size < 0 || more < 0) return Damaged(zip_file_strerror(file_.get()));
    if (size != chunk.size() || more > 0)
      return Damaged("a file in it is not of its stated size");
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Take(int64_t at_most) {
    std::string bytes(std::min(at_most, left_), '\0');
    ABSL_RETURN_IF_ERROR(Read(absl::MakeSpan(bytes)));
    return bytes;
  }

 private:
  Member(std::shared_ptr<zip_t> archive, zip_file_t* file, int64_t size)
      : archive_(std::move(archive)), file_(file, zip_fclose), left_(size) {}

  std::shared_ptr<zip_t> archive_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
  int64_t left_;
};

// For elements that must be reordered or converted on their way.
absl::StatusOr<TensorSource> ReadUnpacked(Member member, std::string start,
                                          const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(
      std::unique_ptr<InputFile> file,
      InputFile::Collect([&]() -> absl::StatusOr<std::string> {
        if (!start.empty() || member.left() == 0)
          return std::exchange(start, {});
        return member.Take(1 << 20);
      }));
  ABSL_ASSIGN_OR_RETURN(TensorSource source, ReadNpy(*file, options));
  source.read = [file = std::move(file), read = std::move(source.read)](
                    absl::Span<char> chunk) mutable { return read(chunk); };
  return source;
}

absl::StatusOr<TensorSource> ReadMember(InputFile& file, Member member,
                                        const ReadOptions& options) {
  const int64_t size = member.left();
  ABSL_ASSIGN_OR_RETURN(std::string start, member.Take(kHeaderBytes));
  ABSL_ASSIGN_OR_RETURN(const NpyFacts facts,
                        ParseNpyHeader(start, size, options));
  if (!facts.IsReady(options))
    return ReadUnpacked(std::move(member), std::move(start), options);

  auto read = [&file, member = std::move(member),
               pending = start.substr(facts.data_offset)](
                  absl::Span<char> chunk) mutable {
    const size_t copied = pending.copy(chunk.data(), chunk.size());
    pending.erase(0, copied);
    if (copied == chunk.size()) return absl::OkStatus();
    file.DoneWithAll();
    return member.Read(chunk.subspan(copied));
  };
  return TensorSource{
      .dtype = facts.dtype, .shape = facts.shape, .read = std::move(read)};
}

absl::StatusOr<std::shared_ptr<zip_t>> OpenZip(std::string_view contents) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source =
      zip_source_buffer_create(contents.data(), contents.size(), 0, &error);
  zip_t* archive = source == nullptr
                       ? nullptr
                       : zip_open_from_source(source, ZIP_RDONLY, &error);
  absl::Status failure = Damaged(zip_error_strerror(&error));
  zip_error_fini(&error);
  if (archive != nullptr) return std::shared_ptr<zip_t>(archive, zip_discard);
  zip_source_free(source);
  return failure;
}

template <typename... Field>
std::string LittleEndian(Field... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof(fields)), ...);
  return bytes;
}

// libzip pulls a file's bytes, whereas a download pushes them, so this lays out
// the records of PKWARE's APPNOTE itself: always Zip64, never compressed, and
// with each checksum after its bytes, so that a pipe will do as the output.
class Writer : public ArchiveWriter {
 public:
  explicit Writer(OutputFile& file) : file_(file) {}

  absl::Status Begin(const v1::TensorInfo& tensor) override {
    ABSL_RETURN_IF_ERROR(EndMember());
    name_ = absl::StrCat(tensor.name(), kSuffix);
    start_ = written_;
    size_ = checksum_ = 0;
    ABSL_RETURN_IF_ERROR(Put(
        absl::StrCat("PK\3\4", SharedFields(20), name_, Zip64(size_, size_))));
    return Add(
        encoder_.emplace(Format::kNpy, tensor.dtype(), tensor.shape()).Begin());
  }

  absl::Status Write(std::string_view bytes) override {
    return Add(encoder_.value().Encode(bytes));
  }

  absl::Status Finish() override {
    ABSL_RETURN_IF_ERROR(EndMember());
    const uint64_t size = directory_.size();
    const uint64_t start = written_;
    ABSL_RETURN_IF_ERROR(Put(directory_));
    return Put(absl::StrCat(
        "PK\6\6",
        LittleEndian(uint64_t{44}, kVersion, kVersion, uint64_t{0}, count_,
                     count_, size, start),
        "PK\6\7", LittleEndian(uint32_t{0}, written_, uint32_t{1}),  //
        "PK\5\6",
        LittleEndian(uint32_t{0}, kSeeZip64, kSeeZip64, kSeeZip64,
                     uint16_t{0})));
  }

 private:
  static constexpr uint16_t kVersion = 45;
  static constexpr uint32_t kSeeZip64 = 0xFFFFFFFF;

  template <typename... Field>
  static std::string Zip64(Field... fields) {
    return LittleEndian(uint16_t{1}, uint16_t{8 * sizeof...(fields)},
                        fields...);
  }

  // What a local header and an entry of the directory have in common.
  std::string SharedFields(uint16_t extra_bytes) const {
    constexpr uint16_t kUtf8AndDescriptor = 0x0808;
    constexpr uint16_t kStored = 0;
    constexpr uint32_t kNewYear1980 = 0x00210000;
    return LittleEndian(kVersion, kUtf8AndDescriptor, kStored, kNewYear1980,
                        checksum_, kSeeZip64, kSeeZip64,
                        static_cast<uint16_t>(name_.size()), extra_bytes);
  }

  absl::Status EndMember() {
    if (!encoder_) return absl::OkStatus();
    ++count_;
    // The zeros are for a comment, a disk number and attributes.
    absl::StrAppend(&directory_, "PK\1\2", LittleEndian(kVersion),
                    SharedFields(28), std::string(10, '\0'),
                    LittleEndian(kSeeZip64), name_,
                    Zip64(size_, size_, start_));
    return Put(absl::StrCat("PK\7\10", LittleEndian(checksum_, size_, size_)));
  }

  absl::Status Add(std::string_view bytes) {
    if (bytes.empty()) return absl::OkStatus();
    checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(bytes.data()),
                        bytes.size());
    size_ += bytes.size();
    return Put(bytes);
  }

  absl::Status Put(std::string_view bytes) {
    written_ += bytes.size();
    return file_.Write(bytes);
  }

  OutputFile& file_;
  uint64_t written_ = 0;
  uint64_t count_ = 0;
  std::string directory_;

  // Of the member being written.
  std::optional<TensorEncoder> encoder_;
  std::string name_;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  uint32_t checksum_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<ArchiveEntry>> ReadNpz(InputFile& file) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<zip_t> archive,
                        OpenZip(file.contents()));
  std::vector<ArchiveEntry> entries;
  std::set<std::string_view> names;
  uint64_t room = file.contents().size();
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t facts;
    if (zip_stat_index(archive.get(), i, 0, &facts) != 0)
      return Damaged(zip_strerror(archive.get()));
    std::string_view name = facts.name;
    // Folders, and what the Finder adds, hold no arrays.
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    if (!absl::ConsumeSuffix(&name, kSuffix)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "this zip archive holds ", Quote(name),
          ", so it is no .npz; save a spreadsheet as CSV, and a PyTorch model "
          "as safetensors"));
    }
    if (!names.insert(name).second)
      return Damaged(absl::StrCat(Quote(name), " is in it twice"));
    if (facts.comp_size > room ||
        facts.size / kMaxCompression > facts.comp_size) {
      return Damaged(
          absl::StrCat(Quote(name), " claims more bytes than the file holds"));
    }
    room -= facts.comp_size;
    entries.push_back(
        {std::string(name),
         [&file, archive,
          facts](const ReadOptions& options) -> absl::StatusOr<TensorSource> {
           ABSL_ASSIGN_OR_RETURN(Member member, Member::Open(archive, facts));
           return ReadMember(file, std::move(member), options);
         }});
  }
  return entries;
}

absl::StatusOr<std::unique_ptr<ArchiveWriter>> WriteNpz(
    absl::Span<const v1::TensorInfo> tensors, OutputFile& file) {
  for (const v1::TensorInfo& tensor : tensors) {
    if (tensor.name().find('\0') != std::string::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("a zip archive cannot hold ", Quote(tensor.name()),
                       ", whose name has a zero byte"));
    }
  }
  return std::make_unique<Writer>(file);
}

}  // namespace tensord::cli
