// The functions of libc that read what a path names, and change nothing.
#include <cstdlib>

#include "sim/record/preload/changes.h"
#include "sim/record/preload/interpose.h"

namespace meshwright::preload {
namespace {

using ExtendedStatus = struct statx;

template <class Call>
long at_location(int folder, const char* path, int flags, Call call) {
  Entry entry;
  return to_libc(find_entry(folder, path, flags, entry)) < 0 ? -1 : call(entry.location().c_str());
}

bool means_descriptor(const char* path, int flags) {
  return path == nullptr || (*path == '\0' && (flags & AT_EMPTY_PATH) != 0);
}

/// A real folder has the mode and the time of its upper half. Python's import reads a folder again
/// only when that time changes.
bool read_upper_half(const Entry& entry, Status& status) {
  return entry.in_upper && &entry.location() != &entry.upper && entry.path != "/" &&
         real_status(entry.upper, status) == 0;
}

}  // namespace

MESHWRIGHT_REPLACE(int, fstatat, (int folder, const char* path, Status* status, int flags)) {
  if (means_descriptor(path, flags)) {
    return to_libc(kernel(SYS_newfstatat, folder, path, status, flags));
  }
  Entry entry;
  long result = find_entry(folder, path, flags, entry);
  if (result == 0) result = real_status(entry.location(), *status, flags);
  if (Status upper; result == 0 && read_upper_half(entry, upper)) {
    status->st_mode = upper.st_mode;
    status->st_mtim = upper.st_mtim;
  }
  return to_libc(result);
}
MESHWRIGHT_REPLACE(int, stat, (const char* path, Status* status)) {
  return replace_fstatat(AT_FDCWD, path, status, 0);
}
MESHWRIGHT_REPLACE(int, lstat, (const char* path, Status* status)) {
  return replace_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
MESHWRIGHT_ALIAS(fstatat64, fstatat);
MESHWRIGHT_ALIAS(stat64, stat);
MESHWRIGHT_ALIAS(lstat64, lstat);

// Programs built against glibc before 2.33 call these, with a version of the structure first.
MESHWRIGHT_REPLACE(int, __fxstatat,
                   (int, int folder, const char* path, Status* status, int flags)) {
  return replace_fstatat(folder, path, status, flags);
}
MESHWRIGHT_REPLACE(int, __xstat, (int, const char* path, Status* status)) {
  return replace_stat(path, status);
}
MESHWRIGHT_REPLACE(int, __lxstat, (int, const char* path, Status* status)) {
  return replace_lstat(path, status);
}
MESHWRIGHT_ALIAS(__fxstatat64, __fxstatat);
MESHWRIGHT_ALIAS(__xstat64, __xstat);
MESHWRIGHT_ALIAS(__lxstat64, __lxstat);

MESHWRIGHT_REPLACE(int, statx,
                   (int folder, const char* path, int flags, unsigned mask,
                    ExtendedStatus* status)) {
  if (means_descriptor(path, flags)) {
    return MESHWRIGHT_NEXT(statx)(folder, path, flags, mask, status);
  }
  Entry entry;
  if (to_libc(find_entry(folder, path, flags, entry)) < 0) return -1;
  const int result =
      MESHWRIGHT_NEXT(statx)(AT_FDCWD, entry.location().c_str(), flags, mask, status);
  if (Status upper; result == 0 && read_upper_half(entry, upper)) {
    status->stx_mode = upper.st_mode;
    status->stx_mtime.tv_sec = upper.st_mtim.tv_sec;
    status->stx_mtime.tv_nsec = upper.st_mtim.tv_nsec;
  }
  return result;
}

// libc's own is not called for `access`, which allocators use before `dlsym` can work.
MESHWRIGHT_REPLACE(int, access, (const char* path, int mode)) {
  return at_location(AT_FDCWD, path, 0, [&](const char* real) {
    return to_libc(kernel(SYS_faccessat, AT_FDCWD, real, mode));
  });
}
MESHWRIGHT_REPLACE(int, faccessat, (int folder, const char* path, int mode, int flags)) {
  return at_location(folder, path, flags, [&](const char* real) {
    return MESHWRIGHT_NEXT(faccessat)(AT_FDCWD, real, mode, flags);
  });
}
MESHWRIGHT_REPLACE(int, euidaccess, (const char* path, int mode)) {
  return replace_faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}
MESHWRIGHT_ALIAS(eaccess, euidaccess);

MESHWRIGHT_REPLACE(ssize_t, readlinkat, (int folder, const char* path, char* text, size_t size)) {
  if (means_descriptor(path, AT_EMPTY_PATH)) {
    return to_libc(kernel(SYS_readlinkat, folder, path, text, size));
  }
  Entry entry;
  Path target;
  long result = find_entry(folder, path, AT_SYMLINK_NOFOLLOW, entry);
  if (result == 0) result = real_link_target(entry.location(), target);
  if (result < 0) return to_libc(result);
  const char* visible = visible_path(target.c_str());
  size = strnlen(visible, size);
  std::copy_n(visible, size, text);
  return size;
}
MESHWRIGHT_REPLACE(ssize_t, readlink, (const char* path, char* text, size_t size)) {
  return replace_readlinkat(AT_FDCWD, path, text, size);
}
MESHWRIGHT_REPLACE(char*, realpath, (const char* path, char* resolved)) {
  Entry entry;
  if (to_libc(find_entry(AT_FDCWD, path, 0, entry)) < 0) return nullptr;
  if (resolved == nullptr) return strdup(entry.path.c_str());
  return static_cast<char*>(memcpy(resolved, entry.path.c_str(), entry.path.size() + 1));
}
MESHWRIGHT_REPLACE(char*, canonicalize_file_name, (const char* path)) {
  return replace_realpath(path, nullptr);
}
// The fortified forms add the size of the buffer.
MESHWRIGHT_ALIAS(__readlinkat_chk, readlinkat);
MESHWRIGHT_ALIAS(__readlink_chk, readlink);
MESHWRIGHT_ALIAS(__realpath_chk, realpath);

/// Replaces a function whose first parameter is `path` by libc's own at the entry's location.
#define MESHWRIGHT_REDIRECT(result, name, flags, parameters, ...)     \
  MESHWRIGHT_REPLACE(result, name, parameters) {                      \
    return at_location(AT_FDCWD, path, flags, [&](const char* real) { \
      return MESHWRIGHT_NEXT(name)(real, __VA_ARGS__);                \
    });                                                               \
  }

MESHWRIGHT_REDIRECT(int, statfs, 0, (const char* path, void* status), status)
MESHWRIGHT_REDIRECT(int, statvfs, 0, (const char* path, void* status), status)
MESHWRIGHT_ALIAS(statfs64, statfs);
MESHWRIGHT_ALIAS(statvfs64, statvfs);
MESHWRIGHT_REDIRECT(long, pathconf, 0, (const char* path, int name), name)
MESHWRIGHT_REDIRECT(ssize_t, getxattr, 0,
                    (const char* path, const char* name, void* value, size_t size), name, value,
                    size)
MESHWRIGHT_REDIRECT(ssize_t, lgetxattr, AT_SYMLINK_NOFOLLOW,
                    (const char* path, const char* name, void* value, size_t size), name, value,
                    size)
MESHWRIGHT_REDIRECT(ssize_t, listxattr, 0, (const char* path, char* list, size_t size), list, size)
MESHWRIGHT_REDIRECT(ssize_t, llistxattr, AT_SYMLINK_NOFOLLOW,
                    (const char* path, char* list, size_t size), list, size)

}  // namespace meshwright::preload
