#pragma once

#include "sim/record/preload/kernel.h"
#include "sim/record/preload/variables.h"

// The script sees two trees as one, as with overlayfs. The lower is the real one, which is only
// read. The upper lies in scratch and wins wherever it has an entry. All state is in that tree, so
// every process of the run sees the same. It has two kinds of symbolic link of its own:
//
// - In a folder, `kLowerLink` names the real folder whose entries show through. A folder that the
//   script made has none.
// - A marker, whose target starts with `kMarker`, stands for the real file whose path follows. With
//   no path, it says that the entry is removed.
//
// So neither a file nor a folder is copied to be renamed.
namespace meshwright::preload {

/// What the script sees at one path. A new one is the root.
struct Entry {
  Entry();

  [[nodiscard]] bool exists() const { return type != 0; }
  [[nodiscard]] bool is_folder() const { return type == S_IFDIR; }
  /// Where to read it. A real folder keeps its inode when its entries change, which `rm -r` and
  /// `shutil.rmtree` check.
  [[nodiscard]] const Path& location() const {
    return in_upper && !(is_folder() && lower == path.c_str()) ? upper : lower;
  }

  Path path;   ///< As the script knows it, with no symbolic link, `.` or `..`.
  Path upper;  ///< Where its changes go.
  Path lower;  ///< The real file or folder that shows here, if any.
  mode_t type = S_IFDIR;
  bool in_upper = true;
  bool is_marker = false;
  bool passes_through = false;  ///< It is changed in place: `upper` is `path`.
  bool in_real_folder = false;  ///< Its removal must hide a real entry of that name.
  bool ends_in_dot = false;
  bool ends_in_slash = false;
};

/// Goes from a folder to its entry with this name, which need not exist.
long descend(Entry& entry, const char* name, size_t size);

/// Resolves a path as the kernel would, into a new `entry`. Its last component need not exist.
/// Of `flags`, `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH` count.
long look_up(int folder, const char* path, int flags, Entry& entry);

/// The path that the script knows for one that the kernel gave.
const char* visible_path(const char* real);

}  // namespace meshwright::preload
