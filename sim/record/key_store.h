#pragma once

#include <map>
#include <optional>
#include <string>

#include "sim/record/local_socket.h"

namespace meshwright {

using KeyStore = std::map<std::string, std::string>;

/// Does what `HubStore` of groups.py asks, as c10d's `TCPStore` would. Gives no answer to a `get`
/// whose key is not yet set.
std::optional<Frame> serve_store(KeyStore& store, const Frame& request);

}  // namespace meshwright
