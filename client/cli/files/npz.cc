// NumPy's .npz format: a zip archive with a .npy file for each tensor.

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/files/archive.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/pump.h"
#include "client/cli/terminal/text.h"

namespace tensord::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

// Deflate cannot do better than 258 bytes in 2 bits.
constexpr uint64_t kMaxCompression = 1032;

// Holds any header that NumPy writes for plain numbers, many times over.
constexpr uint64_t kHeaderBytes = 64 << 10;

absl::Status Damaged(std::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat("the archive cannot be read: ", why));
}

// One file of an archive that is read.
struct Member {
  // Writes its bytes from `begin` to `end`. The last verify the checksum.
  absl::Status Write(uint64_t begin, uint64_t end, Sink sink) const {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
        zip_fopen_index(archive.get(), facts.index, 0), zip_fclose);
    if (member == nullptr) return Damaged(zip_strerror(archive.get()));
    std::string piece;
    const auto read = [&](uint64_t size, int64_t expected) {
      piece.resize(size);
      const int64_t got = zip_fread(member.get(), piece.data(), size);
      if (got == expected) return absl::OkStatus();
      return Damaged(got < 0 ? zip_file_strerror(member.get())
                             : "a file in it is not of its stated size");
    };
    ABSL_RETURN_IF_ERROR(read(begin, begin));
    for (uint64_t at = begin; at < end; at += kPieceBytes) {
      const uint64_t size = std::min(end - at, kPieceBytes);
      ABSL_RETURN_IF_ERROR(read(size, size));
      ABSL_RETURN_IF_ERROR(sink(piece));
      file.DoneWithAll();
    }
    return end == facts.size ? read(1, 0) : absl::OkStatus();
  }

  absl::StatusOr<TensorSource> operator()(const ReadOptions& options) const {
    std::string start;
    ABSL_RETURN_IF_ERROR(Write(0, std::min(facts.size, kHeaderBytes),
                               [&](std::string_view bytes) {
                                 start += bytes;
                                 return absl::OkStatus();
                               }));
    ABSL_ASSIGN_OR_RETURN(const NpyFacts header,
                          ParseNpyHeader(start, facts.size, options));
    const auto from = [this](uint64_t begin) {
      return std::bind_front(&Member::Write, *this, begin, facts.size);
    };
    if (header.IsReady())
      return TensorSource{header.dtype, header.shape, from(header.data_offset)};
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<InputFile> unpacked,
                          InputFile::Collect(from(0)));
    ABSL_ASSIGN_OR_RETURN(TensorSource source, ReadNpy(*unpacked, options));
    source.files.push_back(unpacked);
    return source;
  }

  InputFile& file;
  std::shared_ptr<zip_t> archive;
  zip_stat_t facts;
};

// Takes over `source`.
absl::StatusOr<zip_t*> OpenZip(zip_source_t* source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  if (zip_t* archive = zip_open_from_source(source, flags, &error))
    return archive;
  absl::Status failure = Damaged(zip_error_strerror(&error));
  zip_error_fini(&error);
  zip_source_free(source);
  return failure;
}

// Where libzip writes an archive. It goes back to each file's header, to fill
// in the checksum.
struct Destination {
  static zip_int64_t Serve(void* self, void* data, zip_uint64_t size,
                           zip_source_cmd_t command) {
    auto& [file, failure] = *static_cast<Destination*>(self);
    if (command == ZIP_SOURCE_WRITE) {
      failure.Update(file.Write({static_cast<char*>(data), size}));
      return failure.ok() ? static_cast<zip_int64_t>(size) : -1;
    }
    if (command == ZIP_SOURCE_TELL_WRITE)
      return lseek(file.descriptor(), 0, SEEK_CUR);
    if (command == ZIP_SOURCE_SEEK_WRITE) {
      const auto& to = *static_cast<zip_source_args_seek_t*>(data);
      return lseek(file.descriptor(), to.offset, to.whence);
    }
    return command == ZIP_SOURCE_SUPPORTS ? ZIP_SOURCE_SUPPORTS_WRITABLE : 0;
  }

  OutputFile& file;
  absl::Status failure;
};

// Where it reads a file that goes into that archive.
struct NewMember {
  static zip_int64_t Serve(void* self, void* data, zip_uint64_t size,
                           zip_source_cmd_t command) {
    auto& [write, bytes, failure, done, pump] = *static_cast<NewMember*>(self);
    if (command == ZIP_SOURCE_STAT) {
      static_cast<zip_stat_t*>(data)->size = bytes;
      static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
    }
    if (command == ZIP_SOURCE_OPEN) pump = std::make_unique<Pump>(write);
    if (command == ZIP_SOURCE_CLOSE) pump.reset();
    if (command == ZIP_SOURCE_READ) {
      size = std::min(size, bytes - done);
      done += size;
      failure.Update(pump->Read({static_cast<char*>(data), size}));
      return failure.ok() ? static_cast<zip_int64_t>(size) : -1;
    }
    return command == ZIP_SOURCE_SUPPORTS ? ZIP_SOURCE_SUPPORTS_READABLE : 0;
  }

  Producer write;
  uint64_t bytes;
  absl::Status& failure;
  uint64_t done = 0;
  std::unique_ptr<Pump> pump;
};

}  // namespace

absl::StatusOr<std::vector<ArchiveEntry>> ReadNpz(InputFile& file) {
  zip_source_t* const source = zip_source_buffer_create(
      file.contents().data(), file.contents().size(), /*freep=*/0, nullptr);
  ABSL_ASSIGN_OR_RETURN(zip_t* const opened, OpenZip(source, ZIP_RDONLY));
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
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
    entries.push_back({std::string(name), Member{file, archive, facts}});
  }
  return entries;
}

absl::Status WriteNpz(absl::Span<const NamedTensor> tensors, OutputFile& file) {
  if (lseek(file.descriptor(), 0, SEEK_CUR) != 0)
    return absl::InvalidArgumentError("a .npz cannot be written to a pipe");
  Destination destination = {file};
  std::deque<NewMember> members;
  ABSL_ASSIGN_OR_RETURN(zip_t* const archive,
                        OpenZip(zip_source_function_create(
                                    Destination::Serve, &destination, nullptr),
                                ZIP_CREATE | ZIP_TRUNCATE));
  absl::Cleanup discard = [archive] { zip_discard(archive); };
  const auto failure = [&] {
    return destination.failure.ok() ? absl::InternalError(zip_strerror(archive))
                                    : destination.failure;
  };
  for (const auto& [name, source] : tensors) {
    if (absl::StrContains(name, '\0')) {
      return absl::InvalidArgumentError(
          absl::StrCat("a zip archive cannot hold ", Quote(name),
                       ", whose name has a zero byte"));
    }
    ABSL_ASSIGN_OR_RETURN(const NpyFile npy, EncodeNpy(source));
    members.push_back(
        {npy.write, static_cast<uint64_t>(npy.bytes), destination.failure});
    const int64_t index = zip_file_add(
        archive, absl::StrCat(name, kSuffix).c_str(),
        zip_source_function(archive, NewMember::Serve, &members.back()),
        ZIP_FL_ENC_UTF_8);
    if (zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0)
      return failure();
  }
  if (zip_close(archive) != 0) return failure();
  std::move(discard).Cancel();
  return absl::OkStatus();
}

}  // namespace tensord::cli
