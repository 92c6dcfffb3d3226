#include "sim/record/preload/settings.h"

#include <cstdlib>
#include <optional>

#include "sim/record/preload/kernel.h"
#include "sim/record/preload/variables.h"

namespace meshwright::preload {
namespace {

bool make_own_folder(const Path& path) {
  const long result = kernel(SYS_mkdirat, AT_FDCWD, path, S_IRWXU);
  return result == 0 || result == -EEXIST;
}

bool read_settings(Settings& read) {
  const char* scratch = getenv(kScratchVariable);
  if (scratch == nullptr || *scratch != '/') return false;
  const char* network = getenv(kNetworkVariable);
  read.uses_network = network != nullptr && strcmp(network, "1") == 0;
  if (const char* trial = getenv(kTrialVariable)) read.trial.assign(trial);
  read.scratch.assign(scratch);
  read.upper.assign(scratch).descend("upper");
  read.temporary.assign(scratch).descend(kTemporaryFolder);
  read.shared.assign(scratch).descend("shared");
  read.sockets.assign(scratch).descend("sockets");
  read.lock.assign(scratch).descend("lock");
  read.staged.assign(scratch).descend("staged");
  // /dev passes through, so nothing else would make the parent of /dev/shm.
  return make_own_folder(read.upper) && make_own_folder(Path(read.upper.c_str(), "dev")) &&
         make_own_folder(read.temporary) && make_own_folder(read.shared) &&
         make_own_folder(read.sockets);
}

}  // namespace

// Another library's constructor may open a file before ours has run. Either way the first call
// comes before there are threads.
const Settings& settings() {
  static constinit std::optional<Settings> known;
  if (!known && !read_settings(known.emplace())) {
    const char* message = "meshwright: MESHWRIGHT_SCRATCH names no folder that can be written\n";
    kernel(SYS_write, STDERR_FILENO, message, strlen(message));
    _exit(127);
  }
  return *known;
}

}  // namespace meshwright::preload
