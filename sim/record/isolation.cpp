#include "sim/record/isolation.h"

namespace meshwright {

std::map<std::string, std::string> isolated_environment(const std::filesystem::path& scratch,
                                                        bool) {
  return {{"TMPDIR", scratch}};
}

}  // namespace meshwright
