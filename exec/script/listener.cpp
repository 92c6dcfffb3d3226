#include "exec/script/listener.h"

#include <cerrno>
#include <cstring>

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "planner/base/diagnostic.h"

namespace meshwright {

Listener::Listener(bool only_loopback)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_in address{AF_INET, 0, {htonl(only_loopback ? INADDR_LOOPBACK : INADDR_ANY)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  if (socket_ < 0 || bind(socket_, generic, length) != 0 || listen(socket_, SOMAXCONN) != 0 ||
      getsockname(socket_, generic, &length) != 0) {
    const std::string why = std::strerror(errno);
    if (socket_ >= 0) close(socket_);
    throw Failure(Diagnostic{.rule = "device.cannot_start",
                             .message = fmt::format("no port can be had for the ranks: {}", why),
                             .help = "raise this user's limit on open files"});
  }
  port_ = ntohs(address.sin_port);
}

Listener::~Listener() { close(socket_); }

int Listener::accept() const { return accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC); }

}  // namespace meshwright
