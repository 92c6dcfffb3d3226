#pragma once

#include <csignal>

#include "sim/record/preload/lookup.h"
#include "sim/record/preload/settings.h"

// Changes to the upper tree. Each takes one lock for the whole run, and puts its result in place
// with a rename, so readers need no lock.
namespace meshwright::preload {

/// Also blocks signals, whose handlers may change files.
class TreeLock {
 public:
  TreeLock();
  ~TreeLock();

  /// Negative if it could not be taken, as when the process has no descriptor to spare.
  [[nodiscard]] long result() const { return file_.get(); }

 private:
  sigset_t signals_before_;
  Descriptor file_;
};

/// `look_up` for an entry that must exist.
long find_entry(int folder, const char* path, int flags, Entry& entry);

/// `find_entry`, after which `entry.upper` is a copy that may be changed.
long find_copy(int folder, const char* path, int flags, Entry& entry, bool with_contents = true);

long open_entry(int folder, const char* path, int flags, mode_t mode);
long remove_entry(int folder, const char* path, int flags);
long rename_entry(int from_folder, const char* from, int to_folder, const char* to, unsigned flags);

/// The steps of `create_entry`.
long prepare_creation(int folder, const char* path, Entry& entry);
long install_staged(const Entry& entry);

/// Makes an entry where none is. `make` creates it at the real path that it is given.
template <class Make>
long create_entry(int folder, const char* path, Make make) {
  const TreeLock lock;
  if (lock.result() < 0) return lock.result();
  Entry entry;
  if (const long result = prepare_creation(folder, path, entry); result < 0) return result;
  if (!entry.is_marker) return make(entry.upper);
  const long made = make(settings().staged);
  if (made < 0) return made;
  const long installed = install_staged(entry);
  return installed < 0 ? installed : made;
}

/// The upper tree's folders stay open to their owner, who has to remove them.
inline long make_folder(int folder, const char* path, mode_t mode) {
  return create_entry(folder, path, [&](const Path& real) {
    return kernel(SYS_mkdirat, AT_FDCWD, real, mode | S_IRWXU);
  });
}

}  // namespace meshwright::preload
