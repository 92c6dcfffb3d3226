// The functions of libc that start a program or load a library. The run may have written it, and a
// child that is given an environment of its own must be isolated too.
#include <cstdlib>

#include <spawn.h>

#include "sim/record/preload/changes.h"
#include "sim/record/preload/interpose.h"
#include "sim/record/preload/variables.h"

namespace meshwright::preload {
namespace {

using Words = char* const*;

constexpr const char* kPythonPath = "PYTHONPATH=";

const char* own_file = "";

[[gnu::constructor]] void note_own_file() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&note_own_file), &self) != 0) own_file = self.dli_fname;
}

/// Whether the kernel would find another file at `path` than the script does, which is then at
/// `real`. Otherwise the path is best left as it is, since a program finds its own files by it.
bool is_changed(const char* path, Path& real) {
  Entry entry;
  real.clear();
  if (find_entry(AT_FDCWD, path, 0, entry) == 0) real.assign(entry.location().c_str());
  Status seen{};
  Status plain{};
  real_status(real, seen, 0);
  kernel(SYS_newfstatat, AT_FDCWD, path, &plain, 0);
  return seen.st_dev != plain.st_dev || seen.st_ino != plain.st_ino;
}

const char* locate_program(const char* path, Path& real) {
  return is_changed(path, real) ? real.c_str() : path;
}

/// The same for a name that is looked for on the `PATH`.
const char* search_program(const char* name, Path& real) {
  if (strchr(name, '/') != nullptr) return locate_program(name, real);
  for (const char* rest = getenv("PATH"); rest != nullptr && *rest != '\0';) {
    const size_t size = strcspn(rest, ":");
    Path candidate(size == 0 ? "." : "");
    const bool changed = is_changed(candidate.append(rest, size).descend(name).c_str(), real);
    if (kernel(SYS_faccessat, AT_FDCWD, real, X_OK) == 0) return changed ? real.c_str() : name;
    rest += size + (rest[size] == ':' ? 1 : 0);
  }
  return name;
}

/// Calls `start` with `variables` and what they lack of ours. It may run after `vfork`, so it uses
/// only the stack.
template <class Start>
int with_isolation(Words variables, Start start) {
  size_t count = 0;
  while (variables != nullptr && variables[count] != nullptr) ++count;
  auto** all = static_cast<char**>(__builtin_alloca((count + 6) * sizeof(char*)));
  char** end = all;
  Path preload("LD_PRELOAD=");
  const Path& trial = settings().trial;
  const char* python_path = "";
  for (size_t i = 0; i < count; ++i) {
    if (after(variables[i], "LD_PRELOAD=") != nullptr) {
      preload.assign(variables[i]);
    } else if (!trial.empty() && after(variables[i], kPythonPath) != nullptr) {
      python_path = after(variables[i], kPythonPath);
    } else {
      *end++ = variables[i];
    }
  }
  if (strstr(preload.c_str(), own_file) == nullptr) preload.append(" ").append(own_file);
  *end++ = preload.data();

  const auto add = [&](Path& variable, const char* value) {
    variable.append("=");
    const auto is_it = [&](const char* each) { return after(each, variable.c_str()) != nullptr; };
    if (std::none_of(all, end, is_it)) *end++ = variable.append(value).data();
  };
  Path scratch(kScratchVariable);
  Path network(kNetworkVariable);
  add(scratch, settings().scratch.c_str());
  add(network, settings().uses_network ? "1" : "0");
  Path trial_variable(kTrialVariable);
  if (!trial.empty()) {
    add(trial_variable, trial.c_str());
    // Launch scripts often set PYTHONPATH anew, and the ranks would then never be stopped.
    *end = static_cast<char*>(
        __builtin_alloca(strlen(kPythonPath) + trial.size() + strlen(python_path) + 2));
    char* next = stpcpy(*end++, kPythonPath);
    if (after(python_path, trial.c_str()) == nullptr) {
      next = stpcpy(stpcpy(next, trial.c_str()), *python_path == '\0' ? "" : ":");
    }
    stpcpy(next, python_path);
  }
  *end = nullptr;
  return start(all);
}

/// It has a frame of its own, so that `dlopen` has none to keep.
[[gnu::noinline]] bool load_if_changed(const char* path, int flags, void* (*load)(const char*, int),
                                       void** library) {
  Path real;
  if (path == nullptr || strchr(path, '/') == nullptr || !is_changed(path, real) || real.empty()) {
    return false;
  }
  *library = load(real.c_str(), flags);
  return true;
}

}  // namespace

MESHWRIGHT_REPLACE(int, execve, (const char* path, Words arguments, Words variables)) {
  Path real;
  path = locate_program(path, real);
  return with_isolation(
      variables, [&](Words all) { return to_libc(kernel(SYS_execve, path, arguments, all)); });
}
MESHWRIGHT_REPLACE(int, execvpe, (const char* name, Words arguments, Words variables)) {
  Path real;
  name = search_program(name, real);
  return with_isolation(variables,
                        [&](Words all) { return MESHWRIGHT_NEXT(execvpe)(name, arguments, all); });
}
MESHWRIGHT_REPLACE(int, execv, (const char* path, Words arguments)) {
  return replace_execve(path, arguments, environ);
}
MESHWRIGHT_REPLACE(int, execvp, (const char* name, Words arguments)) {
  return replace_execvpe(name, arguments, environ);
}

MESHWRIGHT_REPLACE(int, posix_spawn,
                   (pid_t * child, const char* path, const void* actions, const void* attributes,
                    Words arguments, Words variables)) {
  Path real;
  path = locate_program(path, real);
  return with_isolation(variables, [&](Words all) {
    return MESHWRIGHT_NEXT(posix_spawn)(child, path, actions, attributes, arguments, all);
  });
}
MESHWRIGHT_REPLACE(int, posix_spawnp,
                   (pid_t * child, const char* name, const void* actions, const void* attributes,
                    Words arguments, Words variables)) {
  Path real;
  name = search_program(name, real);
  return with_isolation(variables, [&](Words all) {
    return MESHWRIGHT_NEXT(posix_spawnp)(child, name, actions, attributes, arguments, all);
  });
}

// The child opens the file inside libc, so the file is made or copied now.
MESHWRIGHT_REPLACE(int, posix_spawn_file_actions_addopen,
                   (void* actions, int descriptor, const char* path, int flags, mode_t mode)) {
  Entry entry;
  long result = look_up(AT_FDCWD, path, 0, entry);
  if (result == 0 && !entry.passes_through && (!entry.exists() || entry.type == S_IFREG)) {
    result = Descriptor(open_entry(AT_FDCWD, path, flags | O_CLOEXEC, mode)).get();
    if (result >= 0) result = find_entry(AT_FDCWD, path, 0, entry);
    flags &= ~O_EXCL;
  }
  if (result < 0) return -result;
  return MESHWRIGHT_NEXT(posix_spawn_file_actions_addopen)(
      actions, descriptor, entry.passes_through ? path : entry.location().c_str(), flags, mode);
}

// libc searches the run path of the library that it returns to, so the last call is a tail call.
MESHWRIGHT_REPLACE(void*, dlopen, (const char* path, int flags)) {
  const auto load = MESHWRIGHT_NEXT(dlopen);
  {
    void* library = nullptr;
    if (load_if_changed(path, flags, load, &library)) return library;
  }
  return load(path, flags);
}

}  // namespace meshwright::preload
