#pragma once

#include <cstdint>
#include <string>

namespace meshwright {

/// Where the processes of a job leave values for each other: c10d's store, without its headers.
/// Every call throws if the process that serves the store has gone.
class Store {
 public:
  virtual ~Store() = default;
  virtual void set(const std::string& key, const std::string& value) = 0;
  virtual bool check(const std::string& key) = 0;
  /// Waits until the value is there.
  virtual std::string get(const std::string& key) = 0;
  /// Adds to a counter, and returns its new value.
  virtual int64_t add(const std::string& key, int64_t amount) = 0;
  [[nodiscard]] virtual uint16_t port() const = 0;
};

struct StoreAddress {
  std::string host;
  uint16_t port = 0;  ///< 0 lets a server take any that is free.
  bool serve = false;
  double timeout = 0;
};

/// The timeout for c10d. It is the supervisor that names a hang, so c10d must not give up first.
inline double patience_for(double timeout) { return 2 * timeout + 60; }

/// A job that meets at such an address is on one machine, and opens no port to any other.
inline bool is_loopback(const std::string& host) {
  return host == "127.0.0.1" || host == "localhost";
}

}  // namespace meshwright
