#include "exec/rank/c10d_store.h"

#include <system_error>

#include <c10/util/Logging.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "exec/clock.h"
#include "exec/launch.h"

namespace meshwright {
namespace {

/// The store refuses a value over 8 MiB, so a value is cut into pieces of this size. The first is
/// posted last, and only the last is shorter.
constexpr size_t kPiece = size_t{1} << 22;

std::string piece_key(const std::string& key, size_t piece) {
  return fmt::format("{}#{}", key, piece);
}

/// A `TCPStore` listens on all interfaces whatever host it is given, unless it is handed a socket.
void listen_on_loopback(c10d::TCPStoreOptions& options) {
  sockaddr_in address{AF_INET, htons(options.port), {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  const int on = 1;
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(listener, generic, length) != 0 || listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, generic, &length) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot listen on loopback");
  }
  options.port = ntohs(address.sin_port);
  options.masterListenFd = listener;
}

/// c10d warns of a client's name that does not resolve, of each failed call with a stack trace, and
/// of a send outside a batch. What matters of that reaches the user as a diagnostic.
void quiet_warnings() {
  if (process_environment("TORCH_CPP_LOG_LEVEL")) return c10::initLogging();
  FLAGS_caffe2_log_level = c10::GLOG_ERROR;
}

}  // namespace

C10dStore::C10dStore(const StoreAddress& address, const std::string& prefix) {
  quiet_warnings();
  c10d::TCPStoreOptions options{.port = address.port,
                                .isServer = address.serve,
                                .waitWorkers = false,
                                .timeout = as_milliseconds(address.timeout)};
  if (address.serve && is_loopback(address.host)) listen_on_loopback(options);
  const auto connection = c10::make_intrusive<c10d::TCPStore>(address.host, options);
  port_ = connection->getPort();
  store_ = c10::make_intrusive<c10d::PrefixStore>(prefix, connection);
}

void C10dStore::set(const std::string& key, const std::string& value) {
  for (size_t piece = value.size() / kPiece + 1; piece-- > 0;) {
    store_->set(piece_key(key, piece), value.substr(piece * kPiece, kPiece));
  }
}

bool C10dStore::check(const std::string& key) { return store_->check({piece_key(key, 0)}); }

std::string C10dStore::get(const std::string& key) {
  std::string value;
  for (size_t piece = 0; value.size() == piece * kPiece; ++piece) {
    value += store_->get_to_str(piece_key(key, piece));
  }
  return value;
}

int64_t C10dStore::add(const std::string& key, int64_t amount) { return store_->add(key, amount); }

}  // namespace meshwright
