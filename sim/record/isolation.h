#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace meshwright {

/// Environment variables under which a process and its children change no file outside `scratch`:
/// they see their own changes, which are kept there. Unless `uses_network`, they reach no host.
/// `scratch` is an empty folder, which the caller removes.
std::map<std::string, std::string> isolated_environment(const std::filesystem::path& scratch,
                                                        bool uses_network);

/// The same for a run that is timed, whose ranks need the network. Experiment trackers are off, and
/// each Python process imports the `sitecustomize` of `hook`.
std::map<std::string, std::string> trial_environment(const std::filesystem::path& scratch,
                                                     const std::filesystem::path& hook);

/// Before they start: has the processes see `contents` in an existing file.
void replace_file(const std::filesystem::path& scratch, const std::filesystem::path& file,
                  const std::string& contents);

/// What they have written, renamed or removed, by the paths that they used. Sorted.
std::vector<std::string> changed_files(const std::filesystem::path& scratch);

/// Forgets what was written, so that the processes see the real files again.
void discard_changes(const std::filesystem::path& scratch);

}  // namespace meshwright
