#pragma once

#include <atomic>
#include <cerrno>

#include <dlfcn.h>

/// Starts the definition of a function that takes the place of libc's `name`. Its C++ name differs,
/// since what the headers declare varies with glibc's version and with fortification.
#define MESHWRIGHT_REPLACE(result, name, parameters)                                     \
  extern "C" [[gnu::visibility("default")]] result replace_##name parameters asm(#name); \
  result replace_##name parameters

/// Exports a replacement under a second name. On 64-bit Linux, `open64` is `open`.
#define MESHWRIGHT_ALIAS(other, name)      \
  extern "C" [[gnu::visibility("default"), \
               gnu::alias(#name)]] decltype(replace_##name) replace_##other asm(#other)

/// The function that a replacement hides.
#define MESHWRIGHT_NEXT(name) ::meshwright::preload::hidden_by<replace_##name>(#name)

namespace meshwright::preload {

static_assert(sizeof(long) == 8);

template <auto Replacement>
auto hidden_by(const char* name) {
  static std::atomic<void*> found;
  if (found == nullptr) found = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(Replacement)>(found.load());
}

/// Gives a result as libc does: a failure is -1, with `errno` set.
inline long to_libc(long result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

/// The same for a function that returns a pointer.
template <class Value>
Value* to_libc(long result, Value* value) {
  return to_libc(result) < 0 ? nullptr : value;
}

}  // namespace meshwright::preload
