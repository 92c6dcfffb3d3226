#pragma once

#include <cerrno>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/record/preload/path.h"

// The library reaches the real files by system calls, since libc's names lead back to itself.
// All its functions give a failure as the kernel does, as a negative errno.
namespace meshwright::preload {

using Status = struct stat;

inline long to_register(long number) { return number; }
template <class Value>
long to_register(Value* pointer) {
  return reinterpret_cast<long>(pointer);
}
inline long to_register(const Path& path) { return to_register(path.c_str()); }

/// Makes a system call, and leaves `errno` as it was.
template <class... Arguments>
long kernel(long number, const Arguments&... arguments) {
  const int before = errno;
  long result = syscall(number, to_register(arguments)...);
  if (result == -1) result = -errno;
  errno = before;
  return result;
}

inline long real_status(const Path& path, Status& status, int flags = AT_SYMLINK_NOFOLLOW) {
  return kernel(SYS_newfstatat, AT_FDCWD, path, &status, flags);
}

inline long real_open(const Path& path, int flags, mode_t mode = 0) {
  return kernel(SYS_openat, AT_FDCWD, path, flags, mode);
}

/// `target`, which may be `path` itself, is empty after a failure.
inline long real_link_target(const Path& path, Path& target) {
  const long size = kernel(SYS_readlinkat, AT_FDCWD, path, target.data(), PATH_MAX);
  target.resize(std::max(size, 0L));
  return size;
}

/// The unused sixth argument by which the filter of raw_rename.cpp knows the library's own renames.
constexpr unsigned kOwnRename = 0x6d657368;

inline long real_rename(const Path& from, const Path& to, unsigned flags = 0) {
  return kernel(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags, kOwnRename);
}

/// Closes the result of an open, if that succeeded.
class Descriptor {
 public:
  explicit Descriptor(long result) : result_(result) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (result_ >= 0) kernel(SYS_close, result_);
  }

  [[nodiscard]] int get() const { return static_cast<int>(result_); }

 private:
  long result_;
};

}  // namespace meshwright::preload
