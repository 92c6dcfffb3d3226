#include "sim/record/key_store.h"

#include <cstdlib>

namespace meshwright {

std::optional<Frame> serve_store(KeyStore& store, const Frame& request) {
  const std::string action = request.head.at("action");
  const std::string key = request.head.at("key");
  const bool found = store.contains(key);
  Frame answer{{{"found", found}}};
  if (action == "set") {
    store[key] = request.payload;
  } else if (action == "get") {
    if (!found) return std::nullopt;
    answer.payload = store[key];
  } else if (action == "add") {
    const int64_t amount = request.head.at("amount");
    answer.payload = std::to_string(std::strtoll(store[key].c_str(), nullptr, 10) + amount);
    store[key] = answer.payload;
  } else if (action == "swap") {
    const std::string expected = request.payload.substr(0, request.head.at("split"));
    if (found ? store[key] == expected : expected.empty()) {
      store[key] = request.payload.substr(expected.size());
    }
    answer.payload = store.contains(key) ? store[key] : expected;
  } else if (action == "delete") {
    store.erase(key);
  }
  return answer;
}

}  // namespace meshwright
