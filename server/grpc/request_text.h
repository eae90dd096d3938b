// The texts of an ExecuteRequest: its program's source, and the signatures and
// bodies of its definitions. An error with a position also has the detail
// "text", which is "source", "signature" or "body".

#ifndef TENSORD_SERVER_GRPC_REQUEST_TEXT_H_
#define TENSORD_SERVER_GRPC_REQUEST_TEXT_H_

#include <memory>
#include <string_view>
#include <vector>

#include "core/language/draft.h"
#include "core/language/source.h"
#include "core/program/linkage.h"
#include "server/grpc/job.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

class RequestText {
 public:
  // Both must outlive it.
  RequestText(const Job& job, const v1::ExecuteRequest& request)
      : job_(job), request_(request) {}

  // Refuses text beside the fields that it replaces, and too much of it.
  absl::Status Validate();
  // Whether parsing takes too long for a thread of gRPC's.
  bool IsLong() const;
  // Does nothing a second time.
  absl::Status Parse();

  // Null if the program is steps.
  const language::Source* source() const { return source_.get(); }
  // The "$" names that the `index`th definition takes as constants.
  std::vector<std::string_view> CapturesOf(int index) const;
  // That definition as steps.
  absl::StatusOr<v1::Definition> Lower(int index, program::FindProgram find,
                                       language::Reserve reserve) const;

  // Completes any error of the request.
  absl::Status Locate(absl::Status status) const;
  // Says which definition an error is about, if that could be in doubt.
  absl::Status InDefinition(int index, absl::Status status) const;

 private:
  const Job& job_;
  const v1::ExecuteRequest& request_;
  int64_t bytes_ = 0;
  bool parsed_ = false;
  transport::Overhead::Hold memory_;
  std::shared_ptr<const language::Source> source_;
  // For each definition; null if it is steps.
  std::vector<std::shared_ptr<const language::Source>> bodies_;
};

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_REQUEST_TEXT_H_
