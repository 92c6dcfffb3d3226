#include "sim/record/preload/lookup.h"

#include <cstdint>

#include "sim/record/preload/settings.h"

namespace meshwright::preload {
namespace {

// The kernel's limit.
constexpr int kMostLinks = 40;

void go_to_root(Entry& entry) {
  entry.path.assign("/");
  entry.upper.assign(settings().upper.c_str());
  entry.lower.assign("/");
  entry.type = S_IFDIR;
  entry.in_upper = true;
  entry.is_marker = entry.passes_through = entry.in_real_folder = false;
}

bool is_changed_in_place(const char* path) {
  if (is_within(path, settings().scratch.c_str())) return true;
  if (!settings().trial.empty() && is_within(path, "/dev/shm")) return true;
  if (const char* name = after(path, "/dev/shm/")) {
    Status status;
    return real_status(Path(settings().shared.c_str(), name), status) == 0;
  }
  return (is_within(path, "/dev") && !is_within(path, "/dev/shm")) || is_within(path, "/proc") ||
         is_within(path, "/sys");
}

/// The type is 0 if nothing is there.
long read_type(const Path& path, mode_t& type) {
  Status status;
  const long result = real_status(path, status);
  type = result == 0 ? status.st_mode & S_IFMT : 0;
  return result == -ENOENT ? 0 : result;
}

void read_upper(Entry& entry) {
  Path& lower = entry.lower;
  if (entry.is_folder()) {
    real_link_target(lower.assign(entry.upper.c_str()).descend(kLowerLink), lower);
    return;
  }
  if (entry.type == S_IFLNK && real_link_target(entry.upper, lower) > 0) {
    if (const char* real = after(lower.c_str(), kMarker)) {
      lower.assign(real);
      entry.is_marker = true;
      entry.in_upper = false;
      entry.type = 0;
      return;
    }
  }
  lower.clear();
}

/// Whether a link in /proc leads to what has no path, such as `pipe:[7]` or a deleted file.
bool is_nameless(const Entry& link, const Path& target) {
  if (!is_within(link.path.c_str(), "/proc")) return false;
  const char* text = target.c_str();
  return *text == '/' ? strstr(text, " (deleted)") != nullptr : strchr(text, ':') != nullptr;
}

/// Where the upper tree has ended, one call can show that the folders ahead are real and are no
/// links. Goes down those that start `rest`, which starts with a slash, and gives what is left.
const char* skip_real_folders(Entry& entry, const char* rest) {
  // openat2 and RESOLVE_NO_SYMLINKS, from Linux 5.6.
  constexpr long kOpenWithRules = 437;
  constexpr std::array<uint64_t, 3> kRules = {O_PATH | O_DIRECTORY | O_CLOEXEC, 0, 4};
  const char* last = strrchr(rest, '/');
  if (last == nullptr || last == rest || last[1] == '\0') return rest;
  for (const char* odd : {"//", "/./", "/../"}) {
    if (strstr(rest, odd) != nullptr) return rest;
  }
  const size_t size = last - rest;
  Path ahead(entry.path.c_str());
  if (is_changed_in_place(ahead.append(rest, size).c_str())) return rest;
  ahead.assign(entry.lower.c_str()).append(rest, size);
  const Descriptor folder(kernel(kOpenWithRules, AT_FDCWD, ahead, kRules.data(), sizeof(kRules)));
  if (folder.get() < 0) return rest;
  for (Path* path : {&entry.path, &entry.upper, &entry.lower}) path->append(rest, size);
  return last;
}

long make_absolute(int folder, const char* path, Path& whole) {
  if (*path == '/') {
    whole.assign(path);
  } else if (folder == AT_FDCWD) {
    const long size = kernel(SYS_getcwd, whole.data(), PATH_MAX);
    if (size < 0) return size;
    whole.resize(size - 1).descend(path);
  } else {
    if (folder < 0 || real_link_target(descriptor_path(folder), whole) < 0) return -EBADF;
    if (*whole.c_str() != '/') return -ENOTDIR;
    if (*path != '\0') whole.descend(path);
  }
  return 0;
}

}  // namespace

Entry::Entry() { go_to_root(*this); }

const char* visible_path(const char* real) {
  const char* rest = after(real, settings().upper.c_str());
  return rest != nullptr && *rest == '/' ? rest : real;
}

long descend(Entry& entry, const char* name, size_t size) {
  const bool parent_passes_through = entry.passes_through;
  entry.path.descend(name, size);
  const char* path = entry.path.c_str();
  // It holds the whole tree again, so whatever empties scratch would go on to empty that.
  if (entry.path == settings().upper.c_str()) return -EACCES;

  entry.is_marker = false;
  entry.passes_through = is_changed_in_place(path);
  if (parent_passes_through && !entry.passes_through) {
    entry.upper.assign(settings().upper.c_str()).append(path);
    entry.lower.assign(path);
  } else if (entry.passes_through && !parent_passes_through) {
    entry.upper.assign(path);
    entry.lower.clear();
    entry.in_upper = true;
  } else {
    entry.upper.descend(name, size);
    if (!entry.lower.empty()) entry.lower.descend(name, size);
  }
  entry.in_real_folder = !entry.lower.empty();

  entry.type = 0;
  if (entry.in_upper) {
    if (const long result = read_type(entry.upper, entry.type); result < 0) return result;
    entry.in_upper = entry.exists();
    if (entry.in_upper) read_upper(entry);
  }
  return entry.in_upper || entry.lower.empty() ? 0 : read_type(entry.lower, entry.type);
}

long look_up(int folder, const char* path, int flags, Entry& entry) {
  if (path == nullptr) return -EFAULT;
  if (*path == '\0' && (flags & AT_EMPTY_PATH) == 0) return -ENOENT;
  Path whole;
  if (const long result = make_absolute(folder, path, whole); result < 0) return result;

  go_to_root(entry);
  int links = 0;
  const char* rest = visible_path(whole.c_str());
  while (whole.size() < PATH_MAX) {
    entry.ends_in_slash = *rest == '/';
    const char* name = rest + strspn(rest, "/");
    const size_t size = strcspn(name, "/");
    if (size == 0)
      return entry.ends_in_slash && entry.exists() && !entry.is_folder() ? -ENOTDIR : 0;
    if (!entry.is_folder()) return entry.exists() ? -ENOTDIR : -ENOENT;
    rest = name + size;
    entry.ends_in_dot = size == 1 && *name == '.';
    if (entry.ends_in_dot) continue;

    // After `..` or a link, the walk starts again from the root.
    Path target;
    if (size == 2 && after(name, "..") != nullptr) {
      entry.path.ascend();
    } else {
      const bool was_in_upper = entry.in_upper;
      if (const long result = descend(entry, name, size); result < 0) return result;
      if (was_in_upper && !entry.in_upper && entry.is_folder()) {
        rest = skip_real_folders(entry, rest);
      }
      if (entry.type != S_IFLNK || (*rest == '\0' && (flags & AT_SYMLINK_NOFOLLOW) != 0)) continue;
      if (++links > kMostLinks) return -ELOOP;
      if (const long result = real_link_target(entry.location(), target); result < 0) return result;
      if (is_nameless(entry, target)) continue;
      if (*target.c_str() == '/') {
        entry.path.assign(target.c_str());
      } else {
        entry.path.ascend().descend(target.c_str());
      }
    }
    whole.assign(entry.path.append(rest).c_str());
    rest = visible_path(whole.c_str());
    go_to_root(entry);
  }
  return -ENAMETOOLONG;
}

}  // namespace meshwright::preload
