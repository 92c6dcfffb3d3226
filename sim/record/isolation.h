#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace meshwright {

/// Environment variables under which a process and its children change no file outside `scratch`:
/// they see their own changes, which are kept there. Unless `uses_network`, they reach no host.
/// `scratch` is an empty folder, which the caller removes.
std::map<std::string, std::string> isolated_environment(const std::filesystem::path& scratch,
                                                        bool uses_network);

/// Forgets what was written, so that the processes see the real files again.
void discard_changes(const std::filesystem::path& scratch);

}  // namespace meshwright
