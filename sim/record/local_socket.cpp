#include "sim/record/local_socket.h"

#include <array>
#include <cerrno>
#include <cstring>

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include "planner/base/diagnostic.h"

namespace meshwright {
namespace {

using FrameSizes = std::array<uint64_t, 2>;

bool receive_all(int descriptor, void* data, size_t size) {
  for (size_t at = 0; at < size;) {
    const ssize_t count = recv(descriptor, static_cast<char*>(data) + at, size - at, MSG_WAITALL);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) at += count;
  }
  return true;
}

void send_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) bytes.remove_prefix(count);
  }
}

}  // namespace

LocalSocket& LocalSocket::operator=(LocalSocket&& other) noexcept {
  const LocalSocket old(std::exchange(descriptor_, std::exchange(other.descriptor_, -1)));
  return *this;
}

LocalSocket::~LocalSocket() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::pair<LocalSocket, LocalSocket> LocalSocket::pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Failure(Diagnostic{
        .rule = "device.cannot_start",
        .message = fmt::format("a rank cannot be started: {}", std::strerror(errno)),
        .help = "raise this user's limit on open files (`ulimit -n`), or check fewer ranks"});
  }
  return {LocalSocket(ends[0]), LocalSocket(ends[1])};
}

std::optional<Frame> LocalSocket::read() const {
  FrameSizes sizes{};
  if (!receive_all(descriptor_, sizes.data(), sizeof sizes)) return std::nullopt;
  std::string head(sizes[0], '\0');
  std::string payload(sizes[1], '\0');
  if (!receive_all(descriptor_, head.data(), head.size()) ||
      !receive_all(descriptor_, payload.data(), payload.size())) {
    return std::nullopt;
  }
  return Frame{nlohmann::json::parse(head), std::move(payload)};
}

void LocalSocket::write(const nlohmann::json& head, std::string_view payload) const {
  const std::string text = head.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const FrameSizes sizes{text.size(), payload.size()};
  send_all(descriptor_,
           std::string(reinterpret_cast<const char*>(sizes.data()), sizeof sizes) + text);
  send_all(descriptor_, payload);
}

void LocalSocket::pass(const LocalSocket& passed) const {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> rights{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = rights.data(),
                 .msg_controllen = rights.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &passed.descriptor_, sizeof(int));
  sendmsg(descriptor_, &message, MSG_NOSIGNAL);
}

}  // namespace meshwright
