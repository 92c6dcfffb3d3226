// Has the kernel refuse what does not come through libc: the writes of static programs, and raw
// system calls. The numbers are those of <linux/landlock.h>, which older headers lack.
#include <cstdint>

#include <sys/prctl.h>

#include "sim/record/preload/kernel.h"
#include "sim/record/preload/settings.h"

namespace meshwright::preload {
namespace {

constexpr long kCreateRuleset = 444;
constexpr long kAddRule = 445;
constexpr long kRestrictSelf = 446;
constexpr long kAskVersion = 1;
constexpr long kPathBeneath = 1;

constexpr uint64_t kWriteFile = 1U << 1U;
constexpr uint64_t kRemoveAndMake = 0x1ff0;
constexpr uint64_t kMoveBetweenFolders = 1U << 13U;  // From version 2.
constexpr uint64_t kTruncate = 1U << 14U;            // From version 3.

struct [[gnu::packed]] PathRule {
  uint64_t rights;
  int32_t folder;
};

long allow_beneath(int ruleset, const Path& path, uint64_t rights) {
  const Descriptor folder(real_open(path, O_PATH | O_CLOEXEC));
  const PathRule rule{rights, folder.get()};
  return kernel(kAddRule, ruleset, kPathBeneath, &rule, 0);
}

[[gnu::constructor]] void restrict_writes() {
  const Path& scratch = settings().scratch;
  const long version = kernel(kCreateRuleset, 0, 0, kAskVersion);
  // Version 1 would refuse every rename from one folder to another, in scratch too.
  if (version < 2) return;
  const uint64_t contents = kWriteFile | (version >= 3 ? kTruncate : 0);
  const uint64_t all = contents | kRemoveAndMake | kMoveBetweenFolders;
  const Descriptor ruleset(kernel(kCreateRuleset, &all, sizeof(all), 0));
  if (allow_beneath(ruleset.get(), scratch, all) < 0) return;
  allow_beneath(ruleset.get(), Path("/dev"), all);
  // A thread is named by a write to /proc.
  allow_beneath(ruleset.get(), Path("/proc"), contents);
  kernel(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  kernel(kRestrictSelf, ruleset.get(), 0);
}

}  // namespace
}  // namespace meshwright::preload
