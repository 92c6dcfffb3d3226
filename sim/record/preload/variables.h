#pragma once

namespace meshwright::preload {

/// The folder that takes all changes: an absolute path with no symbolic link in it.
constexpr const char* kScratchVariable = "MESHWRIGHT_SCRATCH";
/// `1` if other hosts may be reached.
constexpr const char* kNetworkVariable = "MESHWRIGHT_NETWORK";
/// The folder in scratch for temporary files, which the library makes.
constexpr const char* kTemporaryFolder = "tmp";

}  // namespace meshwright::preload
