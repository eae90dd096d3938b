// Monotonic time, in a form that fits an atomic.

#ifndef TENSORD_SERVER_TRANSPORT_INSTANT_H_
#define TENSORD_SERVER_TRANSPORT_INSTANT_H_

#include <chrono>

namespace tensord::transport {

using Instant = std::chrono::steady_clock::time_point;

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_INSTANT_H_
