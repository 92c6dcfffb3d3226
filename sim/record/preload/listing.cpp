#include "sim/record/preload/listing.h"

namespace meshwright::preload {

dirent64* RealListing::next() {
  if (offset_ == size_) {
    size_ = kernel(SYS_getdents64, folder(), records_.data(), records_.size());
    offset_ = 0;
  }
  if (size_ <= 0) return nullptr;
  auto* record = reinterpret_cast<dirent64*>(records_.data() + offset_);
  offset_ += record->d_reclen;
  return record;
}

Listing::Listing(const Entry& folder) : upper_(folder.upper), lower_(folder.lower) {}

dirent64* Listing::next() {
  Status status;
  while (dirent64* record = upper_.next()) {
    if (strcmp(record->d_name, kLowerLink) == 0) continue;
    if (record->d_type != DT_LNK && record->d_type != DT_UNKNOWN) return record;
    Path target;
    const long size =
        kernel(SYS_readlinkat, upper_.folder(), record->d_name, target.data(), PATH_MAX);
    const char* real = after(target.resize(std::max(size, 0L)).c_str(), kMarker);
    if (real == nullptr) return record;
    if (real_status(target.assign(real), status) < 0) continue;
    record->d_type = IFTODT(status.st_mode);
    record->d_ino = status.st_ino;
    return record;
  }
  while (dirent64* record = lower_.next()) {
    if (kernel(SYS_newfstatat, upper_.folder(), record->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
      return record;
    }
  }
  return nullptr;
}

bool is_dots(const char* name) { return strcmp(name, ".") == 0 || strcmp(name, "..") == 0; }

}  // namespace meshwright::preload
