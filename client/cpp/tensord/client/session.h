// A handle on a session: its tensors, and programs over them.

#ifndef TENSORD_CLIENT_SESSION_H_
#define TENSORD_CLIENT_SESSION_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "tensord/client/pipeline.h"
#include "tensord/client/program.h"
#include "tensord/client/tensor.h"
#include "tensord/v1/service.pb.h"

namespace tensord::client {
namespace internal {
class Lease;
}  // namespace internal

// Told the bytes moved so far and in all, after each chunk, on the calling
// thread.
using Progress = std::function<void(int64_t done, int64_t total)>;

struct UploadOptions {
  std::vector<Precondition> preconditions;
  std::string request_id;  // By default a random one.
  // Has the server check a CRC-32C. It goes ahead of the bytes, so UploadFrom
  // cannot offer it.
  bool checksum = false;
  Progress progress;
  absl::Duration timeout = absl::InfiniteDuration();
  // For UploadFrom: makes the source start again. Without it, an upload that is
  // past its first chunk cannot be retried.
  std::function<absl::Status()> rewind;
  // For UploadFrom, of strings: the number of bytes that the source gives.
  int64_t string_bytes = 0;
};

struct DownloadOptions {
  // The part to get. By default all of it.
  std::vector<v1::Subscript> subscripts;
  // Checks a CRC-32C, and fails with DATA_LOSS if it differs.
  bool checksum = false;
  Progress progress;
  absl::Duration timeout = absl::InfiniteDuration();
};

// What a name stands for in Eval, or an argument of CallProgram: a tensor, an
// array as a vector, a string, or a weak number.
struct Input {
  // NOLINTBEGIN(google-explicit-constructor): as in `{{"q", query}, {"k", 5}}`
  Input(v1::Tensor tensor) { *operand.mutable_literal() = std::move(tensor); }
  Input(const Vector auto& elements) : Input(MakeTensor(elements)) {}
  Input(const Text auto& text) : Input(MakeString(text)) {}
  Input(Number auto number) { *operand.mutable_scalar() = MakeScalar(number); }
  // NOLINTEND(google-explicit-constructor)

  v1::Operand operand;
};
using Inputs = std::map<std::string, Input>;

// The result of that name, or null. In Eval, a name is an expression's text.
const v1::Tensor* FindResult(const v1::ExecuteResponse& response,
                             std::string_view name);

// An open handle. A thread renews its lease, and the destructor closes it,
// which frees its "$" names. The const methods may be called from many threads
// at once. A closed or moved-from session fails every call.
//
// When a named session moves to another server, or outlives a restart, its
// handle is replaced and calls go on, without the "$" names. If the session has
// ended instead, they fail, even if another has its name now.
//
// A write takes effect once, however often it is retried. If its first reply
// was lost, and was too large for the server to keep, it fails with
// RESULTS_LOST although it has committed.
class Session {
 public:
  // Fills all of `chunk` with the tensor's next bytes.
  using Source = absl::FunctionRef<absl::Status(absl::Span<char> chunk)>;
  using HeaderSink = absl::FunctionRef<absl::Status(const v1::TensorInfo&)>;
  // Takes the tensor's next bytes, which may end in the middle of an element.
  using ByteSink = absl::FunctionRef<absl::Status(std::string_view bytes)>;

  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // Closes the handle now, for callers who want to hear of a failure.
  absl::Status Close();

  // Whether opening the session created it.
  bool created() const { return created_; }

  absl::StatusOr<v1::SessionInfo> Info() const;
  absl::StatusOr<v1::TensorInfo> GetTensorInfo(std::string_view name) const;

  // Blocks until the tensor exists at a version above `newer_than`, or fails
  // with DEADLINE_EXCEEDED.
  absl::StatusOr<v1::TensorInfo> Wait(std::string_view name,
                                      absl::Duration timeout,
                                      uint64_t newer_than = 0) const;

  // The tensors from every page, in the order of their names.
  absl::StatusOr<std::vector<v1::TensorInfo>> ListTensors(
      std::string_view prefix = {}) const;

  // Stores elements that are in row-major order. They are sent from where they
  // lie, and are no longer in use once the call returns.
  template <ElementArray R>
  absl::StatusOr<v1::UploadResponse> Upload(
      std::string_view name, const R& elements, Shape shape,
      const UploadOptions& options = {}) const {
    return UploadBytes(name, kDtypeOfArray<R>, shape, BytesOf(elements),
                       options);
  }
  // The same for strings, which are copied first.
  template <StringArray R>
  absl::StatusOr<v1::UploadResponse> Upload(
      std::string_view name, const R& strings, Shape shape,
      const UploadOptions& options = {}) const {
    return UploadBytes(name, v1::DTYPE_STRING, shape,
                       MakeTensor(strings).data(), options);
  }
  absl::StatusOr<v1::UploadResponse> UploadBytes(
      std::string_view name, v1::Dtype dtype, Shape shape,
      std::string_view bytes, const UploadOptions& options = {}) const;

  // Stores a tensor that is never whole in this process. Each chunk holds whole
  // numbers, but may end inside a string. If `source` fails, that is the result
  // and nothing is stored.
  absl::StatusOr<v1::UploadResponse> UploadFrom(
      std::string_view name, v1::Dtype dtype, Shape shape, Source source,
      const UploadOptions& options = {}) const;

  // Gets a tensor of any size. Elements() reads it.
  absl::StatusOr<v1::Tensor> Download(
      std::string_view name, const DownloadOptions& options = {}) const;

  // Gets a tensor of numbers into an array, which must have its dtype and size.
  template <ElementArray R>
  absl::StatusOr<v1::TensorInfo> DownloadInto(
      std::string_view name, R&& elements,
      const DownloadOptions& options = {}) const {
    return DownloadBytesInto(
        name, kDtypeOfArray<R>,
        {reinterpret_cast<char*>(std::ranges::data(elements)),
         BytesOf(elements).size()},
        options);
  }
  absl::StatusOr<v1::TensorInfo> DownloadBytesInto(
      std::string_view name, v1::Dtype dtype, absl::Span<char> bytes,
      const DownloadOptions& options = {}) const;

  // Gets a tensor piece by piece. If a sink fails, that is the result. After a
  // broken connection it goes on where it was, unless the tensor has changed.
  absl::StatusOr<v1::TensorInfo> DownloadTo(
      std::string_view name, HeaderSink on_header, ByteSink on_bytes,
      const DownloadOptions& options = {}) const;

  // Adds rows of any size to the end of a stored tensor.
  template <ElementArray R>
  absl::StatusOr<v1::ExecuteResponse> Append(
      std::string_view name, const R& elements, Shape shape,
      absl::Duration timeout = absl::InfiniteDuration()) const {
    return AppendBytes(name, kDtypeOfArray<R>, shape, BytesOf(elements),
                       timeout);
  }
  template <StringArray R>
  absl::StatusOr<v1::ExecuteResponse> Append(
      std::string_view name, const R& strings, Shape shape,
      absl::Duration timeout = absl::InfiniteDuration()) const {
    return AppendBytes(name, v1::DTYPE_STRING, shape,
                       MakeTensor(strings).data(), timeout);
  }
  absl::StatusOr<v1::ExecuteResponse> AppendBytes(
      std::string_view name, v1::Dtype dtype, Shape shape,
      std::string_view bytes,
      absl::Duration timeout = absl::InfiniteDuration()) const;

  // Removes stored tensors, in one commit. Each must exist.
  absl::Status Delete(const std::vector<std::string>& names) const;

  // Runs statements such as "top_k(docs @ q, 5)" as one program. Here and
  // below, results may have any size, and the server stops computing when the
  // timeout passes.
  absl::StatusOr<v1::ExecuteResponse> Eval(
      std::string_view source, Inputs inputs = {},
      absl::Duration timeout = absl::InfiniteDuration()) const;

  absl::StatusOr<v1::ExecuteResponse> Execute(
      const Program& program, const ExecuteOptions& options = {},
      absl::Duration timeout = absl::InfiniteDuration()) const;
  // The same for a request built by hand. Its handle is filled in.
  absl::StatusOr<v1::ExecuteResponse> Execute(
      v1::ExecuteRequest request,
      absl::Duration timeout = absl::InfiniteDuration()) const;

  // Keeps a program in the session, replacing any of that name. To change it in
  // one commit with its tensors, use ExecuteOptions::define.
  absl::StatusOr<v1::ProgramInfo> DefineProgram(
      std::string_view name, const v1::Definition& definition) const;
  // The same from text, with a signature such as "q: f32[384], k".
  absl::StatusOr<v1::ProgramInfo> DefineProgram(std::string_view name,
                                                std::string_view signature,
                                                std::string_view source) const;
  absl::StatusOr<v1::GetProgramInfoResponse> GetProgramInfo(
      std::string_view name) const;
  absl::StatusOr<std::vector<v1::ProgramInfo>> ListPrograms(
      std::string_view prefix = {}) const;
  absl::Status DeleteProgram(std::string_view name) const;

  // Runs a stored program, with arguments by its parameters' names. The first
  // of the response's `called` is the version that answered.
  absl::StatusOr<v1::ExecuteResponse> CallProgram(
      std::string_view name, Inputs arguments,
      absl::Duration timeout = absl::InfiniteDuration()) const;
  template <std::same_as<v1::Tensor> T>
  absl::StatusOr<v1::ExecuteResponse> CallProgram(
      std::string_view name, const std::map<std::string, T>& arguments,
      absl::Duration timeout = absl::InfiniteDuration()) const {
    return CallProgram(name, Inputs(arguments.begin(), arguments.end()),
                       timeout);
  }
  // The same for a request built by hand. Its handle is filled in.
  absl::StatusOr<v1::ExecuteResponse> CallProgram(
      v1::CallProgramRequest request,
      absl::Duration timeout = absl::InfiniteDuration()) const;

  // Runs `work`, which makes and then uses "$" names, and runs it again if it
  // failed because they went with a handle that has been replaced.
  absl::Status WithTemporaries(absl::FunctionRef<absl::Status()> work) const;

  // `timeout` bounds the pipeline's whole life.
  absl::StatusOr<Pipeline> OpenPipeline(
      absl::Duration timeout = absl::InfiniteDuration()) const;

 private:
  friend class Client;
  friend class Table;

  // A tensor that goes up ahead of the request that reads it.
  struct Staged {
    std::string name;
    v1::Dtype dtype;
    Shape shape;
    std::string_view bytes;
  };

  Session(std::unique_ptr<internal::Lease> lease, bool created);

  absl::Status CheckOpen() const;
  // A "$" name that is not in use. The session must be open.
  std::string NewTemporary() const;
  // Uploads the tensors, runs the request, and leaves none of them behind.
  absl::StatusOr<v1::ExecuteResponse> ExecuteStaged(
      v1::ExecuteRequest request, absl::Span<const Staged> tensors,
      absl::Duration timeout) const;
  // Execute, with the client's timeout.
  absl::StatusOr<v1::ExecuteResponse> Change(v1::ExecuteRequest request) const;
  template <typename Request>
  absl::StatusOr<v1::ExecuteResponse> Run(Request& request,
                                          absl::Duration timeout) const;

  std::unique_ptr<internal::Lease> lease_;  // Null once closed.
  bool created_;
};

}  // namespace tensord::client

#endif  // TENSORD_CLIENT_SESSION_H_
