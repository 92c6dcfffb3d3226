#include "sim/record/preload/changes.h"

#include <cstdio>

#include <sys/file.h>

#include "sim/record/preload/listing.h"

namespace meshwright::preload {
namespace {

/// Removes a real entry of scratch. A folder must hold no more than the tree's own links.
long discard(const Path& path) {
  const long result = kernel(SYS_unlinkat, AT_FDCWD, path, 0);
  if (result != -EISDIR) return result;
  RealListing links(path);
  while (const dirent64* link = links.next()) kernel(SYS_unlinkat, links.folder(), link->d_name, 0);
  return kernel(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR);
}

/// Renames over an entry of any type. A plain rename cannot put a folder in place of a marker.
long move_over(const Path& from, const Path& to) {
  const long result = real_rename(from, to);
  if (result != -EISDIR && result != -ENOTDIR && result != -ENOTEMPTY && result != -EEXIST) {
    return result;
  }
  if (real_rename(from, to, RENAME_EXCHANGE) == 0) return discard(from);
  discard(to);
  return real_rename(from, to);
}

/// `real` is empty for a removal.
long put_marker(const Entry& entry, const char* real) {
  discard(settings().staged);
  const long result =
      kernel(SYS_symlinkat, Path(kMarker).append(real), AT_FDCWD, settings().staged);
  return result < 0 ? result : install_staged(entry);
}

long copy_file(const Path& from, const Path& to, bool with_contents) {
  const Descriptor copy(real_open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU));
  if (copy.get() < 0 || !with_contents) return copy.get();
  const Descriptor source(real_open(from, O_RDONLY | O_CLOEXEC));
  if (source.get() < 0) return source.get();
  constexpr long kBytes = 1 << 30;
  // The first shares blocks where the file system can, but may not cross to another.
  while (kernel(SYS_copy_file_range, source.get(), 0, copy.get(), 0, kBytes, 0) > 0) {
  }
  long sent = 1;
  while (sent > 0) sent = kernel(SYS_sendfile, copy.get(), source.get(), 0, kBytes);
  return sent;
}

long stage_copy(const Entry& entry, bool with_contents) {
  const Path& staged = settings().staged;
  discard(staged);
  Status status;
  long result = real_status(entry.lower, status);
  if (result < 0) return result;
  if (entry.type == S_IFLNK) {
    Path target;
    real_link_target(entry.lower, target);
    return kernel(SYS_symlinkat, target, AT_FDCWD, staged);
  }
  if (entry.is_folder()) {
    status.st_mode |= S_IRWXU;
    kernel(SYS_mkdirat, AT_FDCWD, staged, S_IRWXU);
    result = kernel(SYS_symlinkat, entry.lower, AT_FDCWD, Path(staged.c_str(), kLowerLink));
  } else {
    result = entry.type == S_IFREG ? copy_file(entry.lower, staged, with_contents) : -EPERM;
  }
  if (result < 0) return result;
  const std::array times = {status.st_atim, status.st_mtim};
  kernel(SYS_utimensat, AT_FDCWD, staged, times.data(), 0);
  return kernel(SYS_fchmodat, AT_FDCWD, staged, status.st_mode & ALLPERMS);
}

/// Its parent must be in the upper tree.
long copy_alone(Entry& entry, bool with_contents) {
  if (entry.in_upper) return 0;
  long result = stage_copy(entry, with_contents);
  if (result == 0) result = install_staged(entry);
  entry.in_upper = result == 0;
  return result;
}

long copy_parents(const Entry& entry) {
  if (entry.in_upper || entry.is_marker) return 0;
  Entry parent;
  const char* name = entry.path.c_str() + 1;
  for (const char* end; (end = strchr(name, '/')) != nullptr; name = end + 1) {
    long result = descend(parent, name, end - name);
    if (result == 0) result = copy_alone(parent, false);
    if (result < 0) return result;
  }
  return 0;
}

long copy_up(Entry& entry, bool with_contents) {
  const long result = copy_parents(entry);
  return result < 0 ? result : copy_alone(entry, with_contents);
}

long look_up_existing(int folder, const char* path, int flags, Entry& entry) {
  const long result = look_up(folder, path, flags, entry);
  return result == 0 && !entry.exists() ? -ENOENT : result;
}

/// Whether it belongs to the kernel, so that no marker may be put there.
bool is_system_entry(const Entry& entry) {
  return entry.passes_through && !is_within(entry.path.c_str(), settings().scratch.c_str());
}

/// Whether `entry` may be removed, or replaced, by a call meant for a folder or for a file.
long check_removal(const Entry& entry, bool as_folder) {
  if (entry.is_folder() != as_folder) return as_folder ? -ENOTDIR : -EISDIR;
  if (!as_folder) return 0;
  if (entry.ends_in_dot) return -EINVAL;
  Listing listing(entry);
  while (const dirent64* record = listing.next()) {
    if (!is_dots(record->d_name)) return -ENOTEMPTY;
  }
  return 0;
}

long open_once(int folder, const char* path, int flags, mode_t mode) {
  const bool is_exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
  const int lookup = is_exclusive || (flags & O_NOFOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0;
  Entry entry;
  long result = look_up(folder, path, lookup, entry);
  if (result < 0) return result;
  if (!entry.exists()) {
    if ((flags & O_CREAT) == 0) return -ENOENT;
    if (entry.ends_in_slash) return -EISDIR;
    return create_entry(AT_FDCWD, entry.path.c_str(),
                        [&](const Path& real) { return real_open(real, flags, mode); });
  }
  if (is_exclusive) return -EEXIST;
  if (entry.is_folder() && (flags & O_TMPFILE) == O_TMPFILE) {
    return real_open(settings().temporary, flags, mode);
  }
  if (entry.is_folder() && (flags & O_CREAT) != 0) return -EISDIR;
  if (entry.type == S_IFREG && !entry.in_upper) {
    result = find_copy(folder, path, lookup, entry, (flags & O_TRUNC) == 0);
  }
  return result < 0 ? result : real_open(entry.location(), flags & ~O_CREAT);
}

/// Leaves the lowest descriptor free: a program that closes its output expects `open` to give that.
long open_lock() {
  const Descriptor low(real_open(settings().lock, O_RDWR | O_CREAT | O_CLOEXEC, S_IRWXU));
  if (low.get() < 0) return low.get();
  return kernel(SYS_fcntl, low.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

}  // namespace

TreeLock::TreeLock() : file_(open_lock()) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &signals_before_);
  kernel(SYS_flock, file_.get(), LOCK_EX);
}

// Closing would not release it if another thread has forked meanwhile.
TreeLock::~TreeLock() {
  kernel(SYS_flock, file_.get(), LOCK_UN);
  sigprocmask(SIG_SETMASK, &signals_before_, nullptr);
}

long install_staged(const Entry& entry) { return move_over(settings().staged, entry.upper); }

long prepare_creation(int folder, const char* path, Entry& entry) {
  if (const long result = look_up(folder, path, AT_SYMLINK_NOFOLLOW, entry); result < 0) {
    return result;
  }
  if (entry.exists()) return -EEXIST;
  if (entry.is_marker) discard(settings().staged);
  return copy_parents(entry);
}

long find_entry(int folder, const char* path, int flags, Entry& entry) {
  const long result = look_up_existing(folder, path, flags, entry);
  // A descriptor of a real folder would give away its path from before its parent was renamed.
  if (result == 0 && entry.is_folder() && !entry.in_upper && entry.lower != entry.path.c_str()) {
    return find_copy(folder, path, flags, entry);
  }
  return result;
}

long find_copy(int folder, const char* path, int flags, Entry& entry, bool with_contents) {
  const TreeLock lock;
  if (lock.result() < 0) return lock.result();
  const long result = look_up_existing(folder, path, flags, entry);
  return result < 0 ? result : copy_up(entry, with_contents);
}

long open_entry(int folder, const char* path, int flags, mode_t mode) {
  if ((flags & O_PATH) != 0 || (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == 0) {
    Entry entry;
    const int lookup = (flags & O_NOFOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0;
    const long result = find_entry(folder, path, lookup, entry);
    return result < 0 ? result : real_open(entry.location(), flags);
  }
  // No lock is held, as opening a FIFO waits. So another process may make or remove the file
  // between the lookup and the open.
  long result = open_once(folder, path, flags, mode);
  if ((flags & (O_CREAT | O_EXCL)) != O_CREAT) return result;
  for (int tries = 0; (result == -EEXIST || result == -ENOENT) && tries < 8; ++tries) {
    result = open_once(folder, path, flags, mode);
  }
  return result;
}

long remove_entry(int folder, const char* path, int flags) {
  const TreeLock lock;
  if (lock.result() < 0) return lock.result();
  Entry entry;
  long result = look_up_existing(folder, path, AT_SYMLINK_NOFOLLOW, entry);
  if (result < 0) return result;
  if (is_system_entry(entry)) return kernel(SYS_unlinkat, AT_FDCWD, entry.path, flags);
  result = check_removal(entry, (flags & AT_REMOVEDIR) != 0);
  if (result == 0) result = copy_parents(entry);
  if (result < 0) return result;
  return entry.in_real_folder ? put_marker(entry, "") : discard(entry.upper);
}

long rename_entry(int from_folder, const char* from, int to_folder, const char* to,
                  unsigned flags) {
  if ((flags & ~RENAME_NOREPLACE) != 0) return -EINVAL;
  const TreeLock lock;
  if (lock.result() < 0) return lock.result();
  Entry source;
  Entry target;
  long result = look_up(from_folder, from, AT_SYMLINK_NOFOLLOW, source);
  if (result == 0) result = look_up(to_folder, to, AT_SYMLINK_NOFOLLOW, target);
  if (result < 0) return result;
  if (!source.exists()) return -ENOENT;
  if (is_system_entry(source) || is_system_entry(target)) return -EXDEV;
  if (target.exists() && flags != 0) return -EEXIST;
  if (source.path == target.path.c_str()) return 0;
  if (is_within(target.path.c_str(), source.path.c_str())) return -EINVAL;
  if (is_within(source.path.c_str(), target.path.c_str())) return -ENOTEMPTY;

  if (target.exists()) result = check_removal(target, source.is_folder());
  if (result == 0) result = copy_parents(target);
  if (result == 0) result = source.is_folder() ? copy_up(source, false) : copy_parents(source);
  if (result < 0) return result;
  result = source.in_upper || source.is_marker ? move_over(source.upper, target.upper)
                                               : put_marker(target, source.lower.c_str());
  return result == 0 && source.in_real_folder ? put_marker(source, "") : result;
}

}  // namespace meshwright::preload
