#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

namespace meshwright::preload {

/// A path that needs no heap, since allocators and signal handlers open files too. One that grows
/// too long stays at `PATH_MAX` characters, which the kernel refuses.
class Path {
 public:
  Path() { clear(); }
  explicit Path(const char* text) { assign(text); }
  Path(const char* folder, const char* name) { assign(folder).descend(name); }

  [[nodiscard]] const char* c_str() const { return text_.data(); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  bool operator==(const char* text) const { return strcmp(c_str(), text) == 0; }

  Path& clear() { return resize(0); }
  /// `text` may lie in this path.
  Path& assign(const char* text) {
    size_ = 0;
    return append(text);
  }
  Path& append(const char* text, size_t limit = PATH_MAX) {
    const size_t count = strnlen(text, std::min(limit, PATH_MAX - size_));
    memmove(text_.data() + size_, text, count);
    return resize(size_ + count);
  }
  Path& append_number(size_t number) {
    if (number >= 10) append_number(number / 10);
    const char digit = static_cast<char>('0' + number % 10);
    return append(&digit, 1);
  }
  Path& descend(const char* name, size_t limit = PATH_MAX) {
    if (empty() || text_[size_ - 1] != '/') append("/");
    return append(name, limit);
  }
  /// Goes to the parent of an absolute path.
  Path& ascend() { return resize(std::max<size_t>(strrchr(c_str(), '/') - c_str(), 1)); }

  /// For calls that fill the path, which then give its size.
  char* data() { return text_.data(); }
  Path& resize(size_t size) {
    size_ = size;
    text_[size] = '\0';
    return *this;
  }

 private:
  std::array<char, PATH_MAX + 1> text_;
  size_t size_;
};

/// What follows `prefix` in `text`, or null if it starts otherwise.
inline const char* after(const char* text, const char* prefix) {
  const size_t size = strlen(prefix);
  return strncmp(text, prefix, size) == 0 ? text + size : nullptr;
}

/// Whether `path` is `folder` or lies beneath it.
inline bool is_within(const char* path, const char* folder) {
  const char* rest = after(path, folder);
  return rest != nullptr && (*rest == '\0' || *rest == '/');
}

inline Path descriptor_path(int descriptor) {
  Path path("/proc/self/fd/");
  path.append_number(descriptor);
  return path;
}

}  // namespace meshwright::preload
