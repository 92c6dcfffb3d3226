// The functions of libc that make, remove or rename an entry, or change its attributes.
#include <sys/time.h>
#include <utime.h>

#include "sim/record/preload/changes.h"
#include "sim/record/preload/interpose.h"

namespace meshwright::preload {
namespace {

/// Whether a descriptor is of a real file or folder that was not opened for writing. Attributes can
/// be changed through one all the same.
bool is_of_lower(int descriptor) {
  Status status;
  Path path;
  if (kernel(SYS_fstat, descriptor, &status) < 0 || status.st_nlink == 0) return false;
  if ((kernel(SYS_fcntl, descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY) return false;
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return false;
  real_link_target(descriptor_path(descriptor), path);
  return !is_within(path.c_str(), settings().scratch.c_str());
}

/// Calls `change` with the real path of the entry's copy, and the flags to use it with.
template <class Change>
int change_copy(int folder, const char* path, int flags, Change change) {
  if (path != nullptr && *path == '\0' && (flags & AT_EMPTY_PATH) != 0 && folder != AT_FDCWD &&
      !is_of_lower(folder)) {
    return to_libc(change(descriptor_path(folder), 0));
  }
  Entry entry;
  const long result = find_copy(folder, path, flags, entry);
  return to_libc(result < 0 ? result : change(entry.upper, flags & AT_SYMLINK_NOFOLLOW));
}

int change_times(int folder, const char* path, const timeval* times, int flags) {
  std::array<timespec, 2> fine{};
  for (size_t i = 0; times != nullptr && i < fine.size(); ++i) {
    fine[i] = {times[i].tv_sec, times[i].tv_usec * 1000};
  }
  return change_copy(folder, path, flags, [&](const Path& real, int no_follow) {
    return kernel(SYS_utimensat, AT_FDCWD, real, times != nullptr ? fine.data() : nullptr,
                  no_follow);
  });
}

int set_attribute(int folder, const char* path, int flags, const char* name, const void* value,
                  size_t size, int how) {
  return change_copy(folder, path, flags, [&](const Path& real, int no_follow) {
    return kernel(no_follow != 0 ? SYS_lsetxattr : SYS_setxattr, real, name, value, size, how);
  });
}

int remove_attribute(int folder, const char* path, int flags, const char* name) {
  return change_copy(folder, path, flags, [&](const Path& real, int no_follow) {
    return kernel(no_follow != 0 ? SYS_lremovexattr : SYS_removexattr, real, name);
  });
}

}  // namespace

MESHWRIGHT_REPLACE(int, mkdirat, (int folder, const char* path, mode_t mode)) {
  return to_libc(make_folder(folder, path, mode));
}
MESHWRIGHT_REPLACE(int, mkdir, (const char* path, mode_t mode)) {
  return replace_mkdirat(AT_FDCWD, path, mode);
}

MESHWRIGHT_REPLACE(int, mknodat, (int folder, const char* path, mode_t mode, dev_t device)) {
  return to_libc(create_entry(folder, path, [&](const Path& real) {
    return kernel(SYS_mknodat, AT_FDCWD, real, mode, device);
  }));
}
MESHWRIGHT_REPLACE(int, mknod, (const char* path, mode_t mode, dev_t device)) {
  return replace_mknodat(AT_FDCWD, path, mode, device);
}
MESHWRIGHT_REPLACE(int, __xmknodat, (int, int folder, const char* path, mode_t mode, dev_t* id)) {
  return replace_mknodat(folder, path, mode, *id);
}
MESHWRIGHT_REPLACE(int, __xmknod, (int, const char* path, mode_t mode, dev_t* id)) {
  return replace_mknod(path, mode, *id);
}
MESHWRIGHT_REPLACE(int, mkfifoat, (int folder, const char* path, mode_t mode)) {
  return replace_mknodat(folder, path, mode | S_IFIFO, 0);
}
MESHWRIGHT_REPLACE(int, mkfifo, (const char* path, mode_t mode)) {
  return replace_mkfifoat(AT_FDCWD, path, mode);
}

MESHWRIGHT_REPLACE(int, symlinkat, (const char* target, int folder, const char* path)) {
  return to_libc(create_entry(folder, path, [&](const Path& real) {
    return kernel(SYS_symlinkat, target, AT_FDCWD, real);
  }));
}
MESHWRIGHT_REPLACE(int, symlink, (const char* target, const char* path)) {
  return replace_symlinkat(target, AT_FDCWD, path);
}

MESHWRIGHT_REPLACE(int, linkat,
                   (int from_folder, const char* from, int to_folder, const char* to, int flags)) {
  const int lookup = (flags & AT_SYMLINK_FOLLOW) != 0 ? flags : flags | AT_SYMLINK_NOFOLLOW;
  return change_copy(from_folder, from, lookup, [&](const Path& source, int no_follow) {
    return create_entry(to_folder, to, [&](const Path& real) {
      return kernel(SYS_linkat, AT_FDCWD, source, AT_FDCWD, real,
                    no_follow != 0 ? 0 : AT_SYMLINK_FOLLOW);
    });
  });
}
MESHWRIGHT_REPLACE(int, link, (const char* from, const char* to)) {
  return replace_linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

MESHWRIGHT_REPLACE(int, unlinkat, (int folder, const char* path, int flags)) {
  return to_libc(remove_entry(folder, path, flags));
}
MESHWRIGHT_REPLACE(int, unlink, (const char* path)) { return replace_unlinkat(AT_FDCWD, path, 0); }
MESHWRIGHT_REPLACE(int, rmdir, (const char* path)) {
  return replace_unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}
MESHWRIGHT_REPLACE(int, remove, (const char* path)) {
  const long result = remove_entry(AT_FDCWD, path, 0);
  return result == -EISDIR ? replace_rmdir(path) : to_libc(result);
}

MESHWRIGHT_REPLACE(int, renameat2,
                   (int from_folder, const char* from, int to_folder, const char* to,
                    unsigned flags)) {
  return to_libc(rename_entry(from_folder, from, to_folder, to, flags));
}
MESHWRIGHT_REPLACE(int, renameat,
                   (int from_folder, const char* from, int to_folder, const char* to)) {
  return replace_renameat2(from_folder, from, to_folder, to, 0);
}
MESHWRIGHT_REPLACE(int, rename, (const char* from, const char* to)) {
  return replace_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

MESHWRIGHT_REPLACE(int, truncate, (const char* path, off_t size)) {
  Entry entry;
  const long result = find_copy(AT_FDCWD, path, 0, entry, size != 0);
  return to_libc(result < 0 ? result : kernel(SYS_truncate, entry.upper, size));
}
MESHWRIGHT_ALIAS(truncate64, truncate);

MESHWRIGHT_REPLACE(int, fchmodat, (int folder, const char* path, mode_t mode, int flags)) {
  return change_copy(folder, path, flags, [&](const Path& real, int no_follow) -> long {
    Status status;
    if (const long result = real_status(real, status, no_follow); result < 0) return result;
    if (S_ISLNK(status.st_mode)) return -EOPNOTSUPP;
    return kernel(SYS_fchmodat, AT_FDCWD, real, S_ISDIR(status.st_mode) ? mode | S_IRWXU : mode);
  });
}
MESHWRIGHT_REPLACE(int, chmod, (const char* path, mode_t mode)) {
  return replace_fchmodat(AT_FDCWD, path, mode, 0);
}
MESHWRIGHT_REPLACE(int, lchmod, (const char* path, mode_t mode)) {
  return replace_fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW);
}
MESHWRIGHT_REPLACE(int, fchmod, (int file, mode_t mode)) {
  return replace_fchmodat(file, "", mode, AT_EMPTY_PATH);
}

MESHWRIGHT_REPLACE(int, fchownat,
                   (int folder, const char* path, uid_t user, gid_t group, int flags)) {
  return change_copy(folder, path, flags, [&](const Path& real, int no_follow) {
    return kernel(SYS_fchownat, AT_FDCWD, real, user, group, no_follow);
  });
}
MESHWRIGHT_REPLACE(int, chown, (const char* path, uid_t user, gid_t group)) {
  return replace_fchownat(AT_FDCWD, path, user, group, 0);
}
MESHWRIGHT_REPLACE(int, lchown, (const char* path, uid_t user, gid_t group)) {
  return replace_fchownat(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
}
MESHWRIGHT_REPLACE(int, fchown, (int file, uid_t user, gid_t group)) {
  return replace_fchownat(file, "", user, group, AT_EMPTY_PATH);
}

MESHWRIGHT_REPLACE(int, utimensat,
                   (int folder, const char* path, const timespec* times, int flags)) {
  return change_copy(folder, path, flags, [&](const Path& real, int no_follow) {
    return kernel(SYS_utimensat, AT_FDCWD, real, times, no_follow);
  });
}
MESHWRIGHT_REPLACE(int, futimens, (int file, const timespec* times)) {
  return replace_utimensat(file, "", times, AT_EMPTY_PATH);
}
MESHWRIGHT_REPLACE(int, futimesat, (int folder, const char* path, const timeval* times)) {
  return change_times(folder, path != nullptr ? path : "", times,
                      path != nullptr ? 0 : AT_EMPTY_PATH);
}
MESHWRIGHT_REPLACE(int, utimes, (const char* path, const timeval* times)) {
  return change_times(AT_FDCWD, path, times, 0);
}
MESHWRIGHT_REPLACE(int, lutimes, (const char* path, const timeval* times)) {
  return change_times(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}
MESHWRIGHT_REPLACE(int, futimes, (int file, const timeval* times)) {
  return change_times(file, "", times, AT_EMPTY_PATH);
}
MESHWRIGHT_REPLACE(int, utime, (const char* path, const utimbuf* times)) {
  if (times == nullptr) return replace_utimes(path, nullptr);
  const std::array both = {timeval{times->actime, 0}, timeval{times->modtime, 0}};
  return replace_utimes(path, both.data());
}

MESHWRIGHT_REPLACE(int, setxattr,
                   (const char* path, const char* name, const void* value, size_t size, int how)) {
  return set_attribute(AT_FDCWD, path, 0, name, value, size, how);
}
MESHWRIGHT_REPLACE(int, lsetxattr,
                   (const char* path, const char* name, const void* value, size_t size, int how)) {
  return set_attribute(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, name, value, size, how);
}
MESHWRIGHT_REPLACE(int, fsetxattr,
                   (int file, const char* name, const void* value, size_t size, int how)) {
  return set_attribute(file, "", AT_EMPTY_PATH, name, value, size, how);
}
MESHWRIGHT_REPLACE(int, removexattr, (const char* path, const char* name)) {
  return remove_attribute(AT_FDCWD, path, 0, name);
}
MESHWRIGHT_REPLACE(int, lremovexattr, (const char* path, const char* name)) {
  return remove_attribute(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, name);
}
MESHWRIGHT_REPLACE(int, fremovexattr, (int file, const char* name)) {
  return remove_attribute(file, "", AT_EMPTY_PATH, name);
}

}  // namespace meshwright::preload
