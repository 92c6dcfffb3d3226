#pragma once

namespace meshwright::preload {

/// The folder that takes all changes: an absolute path with no symbolic link in it.
constexpr const char* kScratchVariable = "MESHWRIGHT_SCRATCH";
/// `1` if other hosts may be reached.
constexpr const char* kNetworkVariable = "MESHWRIGHT_NETWORK";
/// Set for a timed run: the folder that must lead PYTHONPATH. /dev/shm is then the real one, since
/// NCCL pins its files there, and a data loader makes one for each batch.
constexpr const char* kTrialVariable = "MESHWRIGHT_TRIAL_PATH";
/// The folder in scratch for temporary files, which the library makes.
constexpr const char* kTemporaryFolder = "tmp";

/// The two kinds of symbolic link in the tree of changes. lookup.h says what they mean.
constexpr const char* kLowerLink = ".meshwright-lower";
constexpr const char* kMarker = ".meshwright-marker:";

}  // namespace meshwright::preload
