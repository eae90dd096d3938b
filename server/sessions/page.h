// Listings, a page at a time.

#ifndef TENSORD_SERVER_SESSIONS_PAGE_H_
#define TENSORD_SERVER_SESSIONS_PAGE_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tensord::sessions {

// Items in the order of their names.
template <typename Item>
struct Page {
  std::vector<Item> items;
  bool more = false;
};

struct PageRequest {
  std::string_view prefix;
  std::string after;  // The last name of the page before, if any.
  int size = 0;
};

// A page of a map ordered by name. describe(name, value) gives the item, or
// nothing to leave it out.
template <typename Item, typename Map, typename Describe>
Page<Item> PageOf(const Map& map, const PageRequest& request,
                  Describe describe) {
  Page<Item> page;
  for (auto next = request.after < request.prefix
                       ? map.lower_bound(request.prefix)
                       : map.upper_bound(request.after);
       next != map.end() && next->first.starts_with(request.prefix); ++next) {
    std::optional<Item> item = describe(next->first, next->second);
    if (!item) continue;
    page.more = page.items.size() == request.size;
    if (page.more) break;
    page.items.push_back(*std::move(item));
  }
  return page;
}

}  // namespace tensord::sessions

#endif  // TENSORD_SERVER_SESSIONS_PAGE_H_
