#pragma once

#include <dirent.h>

#include "sim/record/preload/lookup.h"

namespace meshwright::preload {

/// Reads the entries of a folder as it is on disk, `.` and `..` included.
class RealListing {
 public:
  explicit RealListing(const Path& folder)
      : folder_(real_open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {}

  /// Null at the end. An entry lives until the next call.
  dirent64* next();
  [[nodiscard]] int folder() const { return folder_.get(); }

 private:
  Descriptor folder_;
  alignas(dirent64) std::array<char, 4096> records_;
  long size_ = 0;
  long offset_ = 0;
};

/// Reads the entries that the script sees in a folder: the upper ones, then the real ones that
/// those do not hide.
class Listing {
 public:
  explicit Listing(const Entry& folder);

  dirent64* next();

 private:
  RealListing upper_;
  RealListing lower_;
};

bool is_dots(const char* name);

}  // namespace meshwright::preload
