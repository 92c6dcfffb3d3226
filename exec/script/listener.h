#pragma once

#include <cstdint>

namespace meshwright {

/// A TCP socket that listens on a free port, until it is destroyed.
class Listener {
 public:
  /// Throws a `Failure`.
  explicit Listener(bool only_loopback);
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  [[nodiscard]] uint16_t port() const { return port_; }

  /// A connection that waits now, for the caller to close; negative if there is none.
  [[nodiscard]] int accept() const;

 private:
  int socket_;
  uint16_t port_ = 0;
};

}  // namespace meshwright
