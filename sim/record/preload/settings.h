#pragma once

#include "sim/record/preload/path.h"

namespace meshwright::preload {

struct Settings {
  Path scratch;
  Path upper;      ///< The root of the changed files, each at its own path.
  Path temporary;  ///< For files that have no name.
  Path shared;     ///< An entry for each object of POSIX shared memory that the run has made.
  Path sockets;    ///< By inode, the path that a socket was bound to.
  Path lock;
  Path staged;  ///< Where the holder of the lock prepares an entry.
  Path trial;   ///< What `kTrialVariable` says; empty unless the run is timed.
  bool uses_network;
};

/// As the environment had them when the process started. Ends a process that has no usable scratch
/// folder, which would run unprotected.
const Settings& settings();

}  // namespace meshwright::preload
