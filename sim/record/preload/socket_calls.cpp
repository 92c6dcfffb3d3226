// The functions of libc that take a socket's address. One of another host is refused, and the path
// of a Unix socket is in the same tree as any file.
#include <cstddef>

#include <arpa/inet.h>
#include <sys/un.h>

#include "sim/record/preload/changes.h"
#include "sim/record/preload/interpose.h"
#include "sim/record/preload/network.h"

namespace meshwright::preload {
namespace {

constexpr socklen_t kPathOffset = offsetof(sockaddr_un, sun_path);

/// The unspecified address also leads to this host.
bool is_this_host(in_addr address) {
  return address.s_addr == INADDR_ANY ||
         ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool is_this_host(const in6_addr& address) {
  if (IN6_IS_ADDR_V4MAPPED(&address)) return is_this_host(in_addr{address.s6_addr32[3]});
  return IN6_IS_ADDR_LOOPBACK(&address) || IN6_IS_ADDR_UNSPECIFIED(&address);
}

bool refuses(const sockaddr* address, socklen_t size) {
  if (settings().uses_network || address == nullptr || size < sizeof(sockaddr_in)) return false;
  const void* host = nullptr;
  if (address->sa_family == AF_INET) {
    const in_addr& four = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
    if (!is_this_host(four)) host = &four;
  } else if (address->sa_family == AF_INET6 && size >= offsetof(sockaddr_in6, sin6_scope_id)) {
    const in6_addr& six = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
    if (!is_this_host(six)) host = &six;
  }
  if (host == nullptr) return false;
  std::array<char, INET6_ADDRSTRLEN> text{};
  report_refusal(inet_ntop(address->sa_family, host, text.data(), text.size()));
  return true;
}

/// Empty unless the address is that of a Unix socket with a path.
Path socket_path(const sockaddr* address, socklen_t size) {
  Path path;
  if (address != nullptr && size > kPathOffset && address->sa_family == AF_UNIX) {
    path.append(reinterpret_cast<const sockaddr_un*>(address)->sun_path, size - kPathOffset);
  }
  return path;
}

sockaddr_un unix_address(const Path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  memcpy(address.sun_path, path.c_str(), std::min(path.size(), sizeof(address.sun_path)));
  return address;
}

/// Calls `send` with the address to use. A path in the upper tree may not fit in an address, so it
/// is reached through a descriptor.
template <class Send>
long to_peer(const sockaddr* address, socklen_t size, Send send) {
  if (refuses(address, size)) return to_libc(-EPERM);
  const Path path = socket_path(address, size);
  if (path.empty()) return send(address, size);
  const Descriptor peer(open_entry(AT_FDCWD, path.c_str(), O_PATH | O_CLOEXEC, 0));
  if (peer.get() < 0) return to_libc(peer.get());
  const sockaddr_un real = unix_address(descriptor_path(peer.get()));
  return send(reinterpret_cast<const sockaddr*>(&real), sizeof(real));
}

Path bound_path_link(int socket) {
  Status status{};
  kernel(SYS_fstat, socket, &status);
  Path link(settings().sockets.c_str(), "");
  link.append_number(status.st_ino);
  return link;
}

}  // namespace

MESHWRIGHT_REPLACE(int, connect, (int socket, const sockaddr* address, socklen_t size)) {
  return to_peer(address, size, [&](const sockaddr* real, socklen_t real_size) {
    return MESHWRIGHT_NEXT(connect)(socket, real, real_size);
  });
}
MESHWRIGHT_REPLACE(ssize_t, sendto,
                   (int socket, const void* data, size_t bytes, int flags, const sockaddr* address,
                    socklen_t size)) {
  return to_peer(address, size, [&](const sockaddr* real, socklen_t real_size) {
    return MESHWRIGHT_NEXT(sendto)(socket, data, bytes, flags, real, real_size);
  });
}
MESHWRIGHT_REPLACE(ssize_t, sendmsg, (int socket, const msghdr* message, int flags)) {
  msghdr copy = *message;
  return to_peer(static_cast<sockaddr*>(copy.msg_name), copy.msg_namelen,
                 [&](const sockaddr* real, socklen_t real_size) {
                   copy.msg_name = const_cast<sockaddr*>(real);
                   copy.msg_namelen = real_size;
                   return MESHWRIGHT_NEXT(sendmsg)(socket, &copy, flags);
                 });
}
MESHWRIGHT_REPLACE(int, sendmmsg, (int socket, mmsghdr* messages, unsigned count, int flags)) {
  const bool is_refused = std::any_of(messages, messages + count, [](const mmsghdr& each) {
    return refuses(static_cast<sockaddr*>(each.msg_hdr.msg_name), each.msg_hdr.msg_namelen);
  });
  return is_refused ? to_libc(-EPERM) : MESHWRIGHT_NEXT(sendmmsg)(socket, messages, count, flags);
}

MESHWRIGHT_REPLACE(int, bind, (int socket, const sockaddr* address, socklen_t size)) {
  const Path path = socket_path(address, size);
  if (path.empty()) return MESHWRIGHT_NEXT(bind)(socket, address, size);
  const long result = create_entry(AT_FDCWD, path.c_str(), [&](const Path& real) {
    if (real == path.c_str()) return kernel(SYS_bind, socket, address, size);
    const Descriptor folder(real_open(Path(real).ascend(), O_PATH | O_CLOEXEC));
    if (folder.get() < 0) return long{folder.get()};
    const sockaddr_un brief =
        unix_address(descriptor_path(folder.get()).append(strrchr(real.c_str(), '/')));
    kernel(SYS_symlinkat, path, AT_FDCWD, bound_path_link(socket));
    return kernel(SYS_bind, socket, &brief, sizeof(brief));
  });
  return to_libc(result == -EEXIST ? -EADDRINUSE : result);
}

// Python's multiprocessing tells other processes the name that this gives.
MESHWRIGHT_REPLACE(int, getsockname, (int socket, sockaddr* address, socklen_t* size)) {
  const socklen_t room = size != nullptr ? *size : 0;
  if (MESHWRIGHT_NEXT(getsockname)(socket, address, size) < 0) return -1;
  Path path = socket_path(address, std::min(room, *size));
  if (!path.empty() && real_link_target(bound_path_link(socket), path) > 0) {
    const sockaddr_un visible = unix_address(path);
    *size = std::min(kPathOffset + path.size() + 1, sizeof(visible));
    memcpy(address, &visible, std::min(room, *size));
  }
  return 0;
}

}  // namespace meshwright::preload
