// The functions of libc that open a file. Those that libc builds on `open` call it directly, so
// each needs its own replacement.
#include <cstdarg>
#include <cstdio>

#include <sys/mman.h>

#include "sim/record/preload/changes.h"
#include "sim/record/preload/interpose.h"

namespace meshwright::preload {
namespace {

/// The descriptor that a path such as /dev/stdout names, if it is open for writing to a file.
/// The user chose that file for the output, so it is neither copied nor truncated.
int redirected_output(const char* path) {
  if (path == nullptr) return -1;
  const char* number = strcmp(path, "/dev/stdout") == 0   ? "1"
                       : strcmp(path, "/dev/stderr") == 0 ? "2"
                                                          : after(path, "/dev/fd/");
  if (number == nullptr) number = after(path, "/proc/self/fd/");
  if (number == nullptr || (strcmp(number, "1") != 0 && strcmp(number, "2") != 0)) return -1;
  const int output = *number - '0';
  Status status;
  return kernel(SYS_fstat, output, &status) == 0 && S_ISREG(status.st_mode) ? output : -1;
}

long open_path(int folder, const char* path, int flags, mode_t mode) {
  const int output = (flags & O_ACCMODE) == O_RDONLY ? -1 : redirected_output(path);
  if (output < 0) return open_entry(folder, path, flags, mode);
  return kernel(SYS_fcntl, output, (flags & O_CLOEXEC) != 0 ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
}

bool takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

long open_for_stream(const char* path, const char* mode) {
  if (*mode != 'r' && *mode != 'w' && *mode != 'a') return -EINVAL;
  const auto has = [&](char letter) { return memchr(mode, letter, strcspn(mode, ",")) != nullptr; };
  int flags = has('+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
  if (*mode != 'r') flags |= O_CREAT | (*mode == 'w' ? O_TRUNC : O_APPEND);
  if (has('x')) flags |= O_EXCL;
  if (has('e')) flags |= O_CLOEXEC;
  const long file = open_path(AT_FDCWD, path, flags, DEFFILEMODE);
  if (file >= 0 && *mode == 'a' && !has('+')) kernel(SYS_lseek, file, 0, SEEK_END);
  return file;
}

FILE* to_stream(long file, const char* mode) {
  if (to_libc(file) < 0) return nullptr;
  FILE* stream = fdopen(file, mode);
  if (stream == nullptr) kernel(SYS_close, file);
  return stream;
}

/// Calls `make` with the six `X` before the suffix filled in, until the name is new.
template <class Make>
long make_unique_name(char* name, int suffix, Make make) {
  std::array<unsigned char, 6> random{};
  const long start = static_cast<long>(strlen(name) - random.size()) - suffix;
  if (suffix < 0 || start < 0 || after(name + start, "XXXXXX") == nullptr) return -EINVAL;
  long result = -EEXIST;
  for (int tries = 0; result == -EEXIST && tries < TMP_MAX; ++tries) {
    kernel(SYS_getrandom, random.data(), random.size(), 0);
    std::ranges::transform(random, name + start, [](int byte) { return 'a' + byte % 26; });
    result = make();
  }
  return result;
}

}  // namespace

MESHWRIGHT_REPLACE(int, openat, (int folder, const char* path, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return to_libc(open_path(folder, path, flags, mode));
}
MESHWRIGHT_REPLACE(int, open, (const char* path, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return to_libc(open_path(AT_FDCWD, path, flags, mode));
}
MESHWRIGHT_REPLACE(int, creat, (const char* path, mode_t mode)) {
  return replace_open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
MESHWRIGHT_ALIAS(openat64, openat);
MESHWRIGHT_ALIAS(open64, open);
MESHWRIGHT_ALIAS(creat64, creat);
// What fortified programs call, which never has a mode.
MESHWRIGHT_ALIAS(__openat_2, openat);
MESHWRIGHT_ALIAS(__openat64_2, openat);
MESHWRIGHT_ALIAS(__open_2, open);
MESHWRIGHT_ALIAS(__open64_2, open);

MESHWRIGHT_REPLACE(FILE*, fopen, (const char* path, const char* mode)) {
  return to_stream(open_for_stream(path, mode), mode);
}
MESHWRIGHT_REPLACE(FILE*, freopen, (const char* path, const char* mode, FILE* stream)) {
  fflush(stream);
  const Descriptor file(
      open_for_stream(path != nullptr ? path : descriptor_path(fileno(stream)).c_str(), mode));
  if (to_libc(file.get()) < 0) return nullptr;
  // libc sets the stream's mode, and the file is then put under it.
  Path plain_mode;
  plain_mode.append(mode, 1).append(strchr(mode, '+') != nullptr ? "+" : "");
  if (MESHWRIGHT_NEXT(freopen)("/dev/null", plain_mode.c_str(), stream) == nullptr) return nullptr;
  const int flags = strchr(mode, 'e') != nullptr ? O_CLOEXEC : 0;
  return to_libc(kernel(SYS_dup3, file.get(), fileno(stream), flags), stream);
}
MESHWRIGHT_ALIAS(fopen64, fopen);
MESHWRIGHT_ALIAS(freopen64, freopen);

MESHWRIGHT_REPLACE(int, mkostemps, (char* name, int suffix, int flags)) {
  const int all = (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL;
  return to_libc(make_unique_name(
      name, suffix, [&] { return open_entry(AT_FDCWD, name, all, S_IRUSR | S_IWUSR); }));
}
MESHWRIGHT_REPLACE(int, mkostemp, (char* name, int flags)) {
  return replace_mkostemps(name, 0, flags);
}
MESHWRIGHT_REPLACE(int, mkstemps, (char* name, int suffix)) {
  return replace_mkostemps(name, suffix, 0);
}
MESHWRIGHT_REPLACE(int, mkstemp, (char* name)) { return replace_mkostemps(name, 0, 0); }
MESHWRIGHT_REPLACE(char*, mkdtemp, (char* name)) {
  return to_libc(make_unique_name(name, 0, [&] { return make_folder(AT_FDCWD, name, 0); }), name);
}
MESHWRIGHT_REPLACE(FILE*, tmpfile, ()) {
  Path name(settings().temporary.c_str(), "XXXXXX");
  const int file = replace_mkstemp(name.data());
  if (file < 0) return nullptr;
  kernel(SYS_unlinkat, AT_FDCWD, name, 0);
  return to_stream(file, "w+");
}
MESHWRIGHT_ALIAS(mkostemps64, mkostemps);
MESHWRIGHT_ALIAS(mkostemp64, mkostemp);
MESHWRIGHT_ALIAS(mkstemps64, mkstemps);
MESHWRIGHT_ALIAS(mkstemp64, mkstemp);
MESHWRIGHT_ALIAS(tmpfile64, tmpfile);

// A new object of shared memory is made in the real /dev/shm. One that was there is the user's.
MESHWRIGHT_REPLACE(int, shm_open, (const char* name, int flags, mode_t mode)) {
  name += strspn(name, "/");
  if (*name == '\0' || strchr(name, '/') != nullptr) return to_libc(-EINVAL);
  const Path path("/dev/shm", name);
  if ((flags & O_CREAT) != 0 && settings().trial.empty()) {
    const TreeLock lock;
    Entry entry;
    if (look_up(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, entry) == 0 && !entry.exists() &&
        !entry.is_marker) {
      kernel(SYS_symlinkat, path, AT_FDCWD, Path(settings().shared.c_str(), name));
    }
  }
  return to_libc(open_entry(AT_FDCWD, path.c_str(), flags | O_NOFOLLOW | O_CLOEXEC, mode));
}
MESHWRIGHT_REPLACE(int, shm_unlink, (const char* name)) {
  name += strspn(name, "/");
  if (strchr(name, '/') != nullptr) return to_libc(-ENOENT);
  const Path path("/dev/shm", name);
  if (!settings().trial.empty()) return to_libc(kernel(SYS_unlinkat, AT_FDCWD, path, 0));
  const long result = remove_entry(AT_FDCWD, path.c_str(), 0);
  if (result == 0) kernel(SYS_unlinkat, AT_FDCWD, Path(settings().shared.c_str(), name), 0);
  return to_libc(result);
}

}  // namespace meshwright::preload
