#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>

namespace meshwright {

/// On the wire: the two sizes as native 64-bit integers, the head as JSON, and the payload.
struct Frame {
  nlohmann::json head;
  std::string payload;
};

/// One end of a pair of local sockets. python/meshwright_recorder/link.py has the other.
class LocalSocket {
 public:
  LocalSocket() = default;
  LocalSocket(LocalSocket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  LocalSocket& operator=(LocalSocket&& other) noexcept;
  ~LocalSocket();

  static std::pair<LocalSocket, LocalSocket> pair();

  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Blocks. Nothing if the other end is closed.
  [[nodiscard]] std::optional<Frame> read() const;

  /// A closed end is no error here: the next `read` finds it.
  void write(const nlohmann::json& head, std::string_view payload = {}) const;

  /// Gives the process at the other end a copy of `passed`.
  void pass(const LocalSocket& passed) const;

 private:
  explicit LocalSocket(int descriptor) : descriptor_(descriptor) {}

  int descriptor_ = -1;
};

}  // namespace meshwright
