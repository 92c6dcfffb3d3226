// The functions of libc that list a folder, and those of the working directory.
#include <cstddef>
#include <cstdlib>

#include "sim/record/preload/changes.h"
#include "sim/record/preload/interpose.h"
#include "sim/record/preload/listing.h"

namespace meshwright::preload {
namespace {

/// What a `DIR` gives in place of libc's entries. They are all read at once, since an entry that is
/// copied up meanwhile would be missed in both trees.
struct Snapshot {
  DIR* owner;
  long count;
  long position;
  dirent64* records;
};

/// By descriptor, up to the kernel's default limit, so that no lock is needed. Pages that are never
/// touched take no memory.
std::array<Snapshot*, 1 << 20> snapshots;

Snapshot* snapshot_of(DIR* stream) {
  if (stream == nullptr) return nullptr;
  const size_t descriptor = dirfd(stream);
  Snapshot* snapshot = descriptor < snapshots.size() ? snapshots[descriptor] : nullptr;
  return snapshot != nullptr && snapshot->owner == stream ? snapshot : nullptr;
}

void drop_snapshot(DIR* stream) {
  if (Snapshot* snapshot = snapshot_of(stream)) {
    snapshots[dirfd(stream)] = nullptr;
    free(snapshot->records);
    free(snapshot);
  }
}

/// A folder that the run has not changed is left to libc.
long take_snapshot(DIR* stream) {
  const size_t descriptor = dirfd(stream);
  Entry folder;
  if (look_up(descriptor, "", AT_EMPTY_PATH, folder) < 0) return 0;
  if (!folder.in_upper && folder.exists()) return 0;
  if (folder.passes_through && !is_within(folder.path.c_str(), settings().scratch.c_str()))
    return 0;
  if (descriptor >= snapshots.size()) return -EMFILE;
  auto* snapshot = static_cast<Snapshot*>(calloc(1, sizeof(Snapshot)));
  if (snapshot == nullptr) return -ENOMEM;
  snapshot->owner = stream;
  snapshots[descriptor] = snapshot;

  const TreeLock lock;
  Listing listing(folder);
  long capacity = 0;
  while (const dirent64* record = listing.next()) {
    if (snapshot->count == capacity) {
      capacity = 2 * capacity + 16;
      void* grown = realloc(snapshot->records, capacity * sizeof(dirent64));
      if (grown == nullptr) return -ENOMEM;
      snapshot->records = static_cast<dirent64*>(grown);
    }
    memcpy(&snapshot->records[snapshot->count++], record, record->d_reclen);
  }
  return 0;
}

}  // namespace

MESHWRIGHT_REPLACE(int, closedir, (DIR * stream)) {
  drop_snapshot(stream);
  return MESHWRIGHT_NEXT(closedir)(stream);
}
MESHWRIGHT_REPLACE(DIR*, fdopendir, (int folder)) {
  DIR* stream = MESHWRIGHT_NEXT(fdopendir)(folder);
  const long result = stream != nullptr ? take_snapshot(stream) : 0;
  if (result < 0) replace_closedir(stream);
  return to_libc(result, stream);
}
MESHWRIGHT_REPLACE(DIR*, opendir, (const char* path)) {
  const long folder = open_entry(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
  return to_libc(folder) < 0 ? nullptr : replace_fdopendir(folder);
}

MESHWRIGHT_REPLACE(dirent64*, readdir, (DIR * stream)) {
  Snapshot* snapshot = snapshot_of(stream);
  if (snapshot == nullptr) return MESHWRIGHT_NEXT(readdir)(stream);
  return snapshot->position < snapshot->count ? &snapshot->records[snapshot->position++] : nullptr;
}
MESHWRIGHT_REPLACE(int, readdir_r, (DIR * stream, dirent64* copy, dirent64** result)) {
  if (snapshot_of(stream) == nullptr) return MESHWRIGHT_NEXT(readdir_r)(stream, copy, result);
  const dirent64* record = replace_readdir(stream);
  if (record != nullptr)
    memcpy(copy, record, offsetof(dirent64, d_name) + strlen(record->d_name) + 1);
  *result = record != nullptr ? copy : nullptr;
  return 0;
}
MESHWRIGHT_ALIAS(readdir64, readdir);
MESHWRIGHT_ALIAS(readdir64_r, readdir_r);

MESHWRIGHT_REPLACE(void, rewinddir, (DIR * stream)) {
  drop_snapshot(stream);
  MESHWRIGHT_NEXT(rewinddir)(stream);
  take_snapshot(stream);
}
MESHWRIGHT_REPLACE(long, telldir, (DIR * stream)) {
  const Snapshot* snapshot = snapshot_of(stream);
  return snapshot != nullptr ? snapshot->position : MESHWRIGHT_NEXT(telldir)(stream);
}
MESHWRIGHT_REPLACE(void, seekdir, (DIR * stream, long position)) {
  if (Snapshot* snapshot = snapshot_of(stream)) {
    snapshot->position = position;
  } else {
    MESHWRIGHT_NEXT(seekdir)(stream, position);
  }
}

MESHWRIGHT_REPLACE(int, chdir, (const char* path)) {
  Entry entry;
  const long result = find_entry(AT_FDCWD, path, 0, entry);
  return to_libc(result < 0 ? result : kernel(SYS_chdir, entry.location()));
}
MESHWRIGHT_REPLACE(char*, getcwd, (char* text, size_t size)) {
  Path real;
  if (to_libc(kernel(SYS_getcwd, real.data(), PATH_MAX)) < 0) return nullptr;
  const char* visible = visible_path(real.c_str());
  const size_t needed = strlen(visible) + 1;
  if (size < needed && (text != nullptr || size != 0)) {
    return to_libc(size == 0 ? -EINVAL : -ERANGE, text);
  }
  void* copy = text != nullptr ? text : malloc(std::max(size, needed));
  return static_cast<char*>(copy != nullptr ? memcpy(copy, visible, needed) : nullptr);
}
MESHWRIGHT_REPLACE(char*, get_current_dir_name, ()) { return replace_getcwd(nullptr, 0); }
MESHWRIGHT_ALIAS(__getcwd_chk, getcwd);

}  // namespace meshwright::preload
