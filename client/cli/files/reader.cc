#include "client/cli/files/reader.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/archive.h"
#include "client/cli/files/npy.h"
#include "client/cli/terminal/text.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

absl::StatusOr<Format> ChooseFormat(const std::string& path,
                                    std::string_view contents,
                                    const ReadOptions& options) {
  if (options.format) return *options.format;
  if (contents.starts_with(kNpyMagic)) return Format::kNpy;
  const std::optional<Format> by_extension = FormatOfPath(path);
  if (by_extension == Format::kRaw) return Format::kRaw;
  if (!by_extension && options.dtype && options.shape) {
    if (std::ranges::all_of(contents.substr(0, 4096), [](char c) {
          return absl::ascii_isgraph(c) || absl::ascii_isspace(c);
        })) {
      return absl::InvalidArgumentError(
          "this may be text or raw bytes; say which with --format=csv, "
          "--format=json or --format=raw");
    }
    return Format::kRaw;
  }
  if (IsZip(contents)) return Format::kNpz;
  if (contents.starts_with("\x1F\x8B")) {
    return absl::InvalidArgumentError(
        "this is compressed with gzip; pipe it in: zcat FILE | tensorctl put "
        "NAME -");
  }
  if (by_extension) return *by_extension;
  const size_t first = contents.find_first_not_of(
      std::string_view(" \t\r\n\xEF\xBB\xBF\xFF\xFE\0", 10));
  return first != std::string_view::npos &&
                 (contents[first] == '[' || contents[first] == '{')
             ? Format::kJson
             : Format::kCsv;
}

absl::StatusOr<TensorSource> ReadRaw(InputFile& file,
                                     const ReadOptions& options) {
  if (!options.dtype) {
    return absl::InvalidArgumentError("raw bytes need --dtype and --shape");
  }
  const int64_t bytes = file.contents().size();
  const int size = client::ElementSize(*options.dtype);
  if (bytes % size != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("its ", bytes, " bytes are not a whole number of ",
                     client::DtypeName(*options.dtype), " elements"));
  }
  return TensorSource{.dtype = *options.dtype,
                      .shape = {bytes / size},
                      .read = CopyBytes(file, file.contents())};
}

absl::StatusOr<TensorSource> ReadFromArchive(InputFile& file,
                                             const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ArchiveEntry> entries,
                        ReadArchive(file));
  if (entries.empty()) return absl::InvalidArgumentError("it holds no tensor");
  constexpr size_t kMostListed = 8;
  std::vector<std::string> names;
  for (const ArchiveEntry& entry : entries) {
    if (options.key ? entry.name == *options.key : entries.size() == 1)
      return entry.open(options);
    if (names.size() < kMostListed) names.push_back(Quote(entry.name));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "it holds ", absl::StrJoin(names, ", "),
      entries.size() > kMostListed ? " and more" : "",
      "; choose one with --key, or store them all with `tensorctl import`"));
}

absl::StatusOr<TensorSource> Read(Format format, InputFile& file,
                                  const ReadOptions& options) {
  if (options.key && !IsArchive(format)) {
    return absl::InvalidArgumentError("--key is for .npz and safetensors only");
  }
  if (format == Format::kCsv || format == Format::kTsv) {
    ABSL_RETURN_IF_ERROR(file.DecodeText());
    return ReadCsv(file, options);
  }
  if (options.csv != CsvOptions()) {
    return absl::InvalidArgumentError(
        "flags such as --columns and --skip are for CSV and TSV only");
  }
  if (IsArchive(format)) return ReadFromArchive(file, options);
  if (format == Format::kJson) {
    ABSL_RETURN_IF_ERROR(file.DecodeText());
    return ReadJson(file, options);
  }
  return format == Format::kNpy ? ReadNpy(file, options)
                                : ReadRaw(file, options);
}

absl::Status Reshape(const std::vector<int64_t>& wanted, TensorSource& source) {
  ABSL_ASSIGN_OR_RETURN(const int64_t count,
                        client::ByteCount(v1::DTYPE_U8, source.shape));
  std::vector<int64_t> shape = wanted;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count / std::max<int64_t>(
                        client::ByteCount(v1::DTYPE_U8, shape).value_or(1), 1);
  }
  if (client::ByteCount(v1::DTYPE_U8, shape).value_or(-1) != count) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", client::TypeName(source.dtype, source.shape),
        ", which does not fit --shape=", absl::StrJoin(wanted, ",")));
  }
  source.shape = std::move(shape);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorSource> OpenTensorFile(const std::string& path,
                                            const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<InputFile> file, InputFile::Open(path));
  ABSL_ASSIGN_OR_RETURN(const Format format,
                        ChooseFormat(path, file->contents(), options));
  ABSL_ASSIGN_OR_RETURN(TensorSource source, Read(format, *file, options));
  if (options.shape) ABSL_RETURN_IF_ERROR(Reshape(*options.shape, source));
  source.file = std::move(file);
  return source;
}

TensorSource ElementByElement(
    v1::Dtype guessed_dtype, std::vector<int64_t> shape,
    const ReadOptions& options,
    absl::AnyInvocable<absl::Status(ElementWriter&, char*)> write_next) {
  const v1::Dtype dtype = options.dtype.value_or(guessed_dtype);
  auto read = [dtype, &options, write_next = std::move(write_next),
               writer = ElementWriter(dtype, options.dtype.has_value()),
               left = client::ByteCount(dtype, shape).value_or(0)](
                  absl::Span<char> chunk) mutable -> absl::Status {
    const int size = client::ElementSize(dtype);
    for (size_t at = 0; at < chunk.size(); at += size) {
      ABSL_RETURN_IF_ERROR(write_next(writer, &chunk[at]));
    }
    left -= chunk.size();
    if (left == 0)
      NoteRoundedIntegers(options, writer.rounded_integers(), dtype);
    return absl::OkStatus();
  };
  return {.dtype = dtype, .shape = std::move(shape), .read = std::move(read)};
}

void NoteRoundedIntegers(const ReadOptions& options, int64_t count,
                         v1::Dtype dtype) {
  if (count == 0) return;
  options.note(absl::StrCat("rounded ", Count(count, "integer"), " that ",
                            client::DtypeName(dtype), " cannot hold"));
}

absl::AnyInvocable<absl::Status(absl::Span<char>)> CopyBytes(
    InputFile& file, std::string_view part) {
  return [&file, part](absl::Span<char> chunk) mutable {
    part.remove_prefix(part.copy(chunk.data(), chunk.size()));
    file.DoneBefore(part);
    return absl::OkStatus();
  };
}

}  // namespace tensord::cli
