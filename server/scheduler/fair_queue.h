// A number of places, and those who wait for one.

#ifndef TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_
#define TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_

#include <algorithm>
#include <deque>
#include <string_view>
#include <utility>

#include "absl/container/node_hash_map.h"

namespace tensord::scheduler {

// Whom work is done for. The tenant's name must outlive every queue that sees
// it, and is empty on a server without tenants.
struct Party {
  std::string_view tenant;
  const void* owner = nullptr;
};

// Tenants take turns at the places, and so do the owners within one. Each
// owner's items get theirs in order. Not thread-safe.
template <typename Item>
class FairQueue {
 public:
  // A tenant leaves `spare` places to the others, and an owner leaves as many
  // of its tenant's, though it can always have one.
  FairQueue(int places, int spare) : places_(places), spare_(spare) {}

  int taken() const { return taken_; }

  void Push(Party party, Item item) {
    Update(party, 0,
           [&](Lane& lane) { lane.items.push_back(std::move(item)); });
  }
  void Remove(Party party, const Item& item) {
    Update(party, 0, [&](Lane& lane) { std::erase(lane.items, item); });
  }

  // Whether there is a place for an item that waits.
  bool ready() const { return taken_ < places_ && !rotation_.empty(); }

  // Gives a place to the item whose turn it is. Requires ready().
  std::pair<Party, Item> Pop() {
    const std::string_view name = rotation_.front();
    rotation_.pop_front();
    Tenant& tenant = tenants_.at(name);
    tenant.in_rotation = false;
    const Party party{name, tenant.rotation.front()};
    tenant.rotation.pop_front();
    Item item;
    Update(party, 1, [&](Lane& lane) {
      lane.in_rotation = false;
      item = std::move(lane.items.front());
      lane.items.pop_front();
    });
    return {party, std::move(item)};
  }

  // Takes a place without waiting, if the party may have one.
  bool TryTake(Party party) {
    const Tenant& tenant = tenants_[party.tenant];
    const auto lane = tenant.lanes.find(party.owner);
    if (taken_ >= places_ || tenant.taken >= MostForTenant(party) ||
        (lane != tenant.lanes.end() &&
         lane->second.taken >= MostForOwner(party))) {
      return false;
    }
    Update(party, 1, [](Lane&) {});
    return true;
  }

  void Release(Party party) {
    Update(party, -1, [](Lane&) {});
  }

 private:
  struct Lane {
    std::deque<Item> items;
    int taken = 0;
    bool in_rotation = false;
  };
  struct Tenant {
    absl::node_hash_map<const void*, Lane> lanes;
    std::deque<const void*> rotation;
    int taken = 0;
    bool in_rotation = false;
  };

  int MostForTenant(Party party) const {
    return places_ - (party.tenant.empty() ? 0 : spare_);
  }
  int MostForOwner(Party party) const {
    return std::max(MostForTenant(party) - spare_, 1);
  }

  // Every change comes through here, which keeps in the rotations just those
  // that have an item waiting and may take another place.
  template <typename Change>
  void Update(Party party, int places, Change change) {
    Tenant& tenant = tenants_[party.tenant];
    Lane& lane = tenant.lanes[party.owner];
    change(lane);
    taken_ += places;
    tenant.taken += places;
    lane.taken += places;
    Place(tenant.rotation, party.owner, lane.in_rotation,
          !lane.items.empty() && lane.taken < MostForOwner(party));
    Place(rotation_, party.tenant, tenant.in_rotation,
          !tenant.rotation.empty() && tenant.taken < MostForTenant(party));
    if (lane.items.empty() && lane.taken == 0) tenant.lanes.erase(party.owner);
  }

  template <typename Key>
  static void Place(std::deque<Key>& rotation, Key key, bool& in_rotation,
                    bool belongs) {
    if (std::exchange(in_rotation, belongs) == belongs) return;
    if (belongs) {
      rotation.push_back(key);
    } else {
      std::erase(rotation, key);
    }
  }

  const int places_;
  const int spare_;
  int taken_ = 0;
  absl::node_hash_map<std::string_view, Tenant> tenants_;
  std::deque<std::string_view> rotation_;
};

}  // namespace tensord::scheduler

#endif  // TENSORD_SERVER_SCHEDULER_FAIR_QUEUE_H_
