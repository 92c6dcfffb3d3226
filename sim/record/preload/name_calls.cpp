// The functions of libc that look up a host. Its resolver sends queries from inside libc, so
// without the network it is given only numbers. This host's own names stand for the loopback
// address.
#include <arpa/inet.h>
#include <netdb.h>

#include "sim/record/preload/interpose.h"
#include "sim/record/preload/network.h"
#include "sim/record/preload/settings.h"

namespace meshwright::preload {
namespace {

bool names_this_host(const char* name) {
  std::array<char, HOST_NAME_MAX + 1> own{};
  gethostname(own.data(), own.size() - 1);
  return strcasecmp(name, "localhost") == 0 || strcasecmp(name, own.data()) == 0;
}

/// Sets `name` to what libc may be asked for. False if there is no such thing.
bool allow_name(const char*& name, int family) {
  if (settings().uses_network || name == nullptr) return true;
  in6_addr number;
  if (inet_pton(AF_INET, name, &number) == 1 || inet_pton(AF_INET6, name, &number) == 1)
    return true;
  if (!names_this_host(name)) {
    report_refusal(name);
    return false;
  }
  name = family == AF_INET6 ? "::1" : "127.0.0.1";
  return true;
}

/// Only this address has a name in every /etc/hosts.
bool allow_address(const void* address, socklen_t size) {
  const in_addr_t loopback = htonl(INADDR_LOOPBACK);
  return settings().uses_network ||
         (size == sizeof(loopback) && memcmp(address, &loopback, size) == 0);
}

int no_such_host(hostent** result, int* error) {
  *result = nullptr;
  *error = HOST_NOT_FOUND;
  return 0;
}

hostent* no_such_host() {
  h_errno = HOST_NOT_FOUND;
  return nullptr;
}

}  // namespace

MESHWRIGHT_REPLACE(int, getaddrinfo,
                   (const char* name, const char* service, const addrinfo* hints,
                    addrinfo** result)) {
  if (hints == nullptr || (hints->ai_flags & AI_NUMERICHOST) == 0) {
    if (!allow_name(name, hints != nullptr ? hints->ai_family : AF_UNSPEC)) return EAI_NONAME;
  }
  return MESHWRIGHT_NEXT(getaddrinfo)(name, service, hints, result);
}
MESHWRIGHT_REPLACE(hostent*, gethostbyname2, (const char* name, int family)) {
  return allow_name(name, family) ? MESHWRIGHT_NEXT(gethostbyname2)(name, family) : no_such_host();
}
MESHWRIGHT_REPLACE(hostent*, gethostbyname, (const char* name)) {
  return replace_gethostbyname2(name, AF_INET);
}
MESHWRIGHT_REPLACE(int, gethostbyname2_r,
                   (const char* name, int family, hostent* host, char* text, size_t size,
                    hostent** result, int* error)) {
  if (!allow_name(name, family)) return no_such_host(result, error);
  return MESHWRIGHT_NEXT(gethostbyname2_r)(name, family, host, text, size, result, error);
}
MESHWRIGHT_REPLACE(int, gethostbyname_r,
                   (const char* name, hostent* host, char* text, size_t size, hostent** result,
                    int* error)) {
  return replace_gethostbyname2_r(name, AF_INET, host, text, size, result, error);
}

MESHWRIGHT_REPLACE(int, getnameinfo,
                   (const sockaddr* address, socklen_t size, char* host, socklen_t host_size,
                    char* service, socklen_t service_size, int flags)) {
  return MESHWRIGHT_NEXT(getnameinfo)(address, size, host, host_size, service, service_size,
                                      settings().uses_network ? flags : flags | NI_NUMERICHOST);
}
MESHWRIGHT_REPLACE(hostent*, gethostbyaddr, (const void* address, socklen_t size, int family)) {
  if (!allow_address(address, size)) return no_such_host();
  return MESHWRIGHT_NEXT(gethostbyaddr)(address, size, family);
}
MESHWRIGHT_REPLACE(int, gethostbyaddr_r,
                   (const void* address, socklen_t size, int family, hostent* host, char* text,
                    size_t text_size, hostent** result, int* error)) {
  if (!allow_address(address, size)) return no_such_host(result, error);
  return MESHWRIGHT_NEXT(gethostbyaddr_r)(address, size, family, host, text, text_size, result,
                                          error);
}

}  // namespace meshwright::preload
