// Between the paging fields of a listing's messages and the store's pages.

#ifndef TENSORD_SERVER_GRPC_PAGES_H_
#define TENSORD_SERVER_GRPC_PAGES_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "core/runtime/error.h"
#include "server/grpc/limits.h"
#include "server/sessions/page.h"

namespace tensord::rpc {

template <typename Request>
absl::StatusOr<sessions::PageRequest> ReadPageRequest(const Request& request) {
  if (request.page_size() < 0) {
    return Error(Reason::kInvalidArgument,
                 "page_size is negative: ", request.page_size());
  }
  sessions::PageRequest page{
      .prefix = request.prefix(),
      .size = request.page_size() == 0
                  ? kMaxPageSize
                  : std::min(request.page_size(), kMaxPageSize)};
  if (!request.page_token().empty() &&
      !(absl::WebSafeBase64Unescape(request.page_token(), &page.after) &&
        page.after.starts_with(page.prefix))) {
    return Error(Reason::kInvalidArgument, "the page token ",
                 Quote(request.page_token()), " is not from this listing");
  }
  return page;
}

inline std::string PageTokenAfter(std::string_view name) {
  return absl::WebSafeBase64Escape(name);
}

template <typename Item>
std::string NextPageToken(const sessions::Page<Item>& page) {
  return page.more ? PageTokenAfter(page.items.back().name) : "";
}

}  // namespace tensord::rpc

#endif  // TENSORD_SERVER_GRPC_PAGES_H_
