#pragma once

#include <map>

#include "sim/record/hub.h"

namespace meshwright {

/// Why a run in which no rank can go on did not end well: the cause, and not its victims. Empty if
/// it did end well. `statuses` has how the processes ended, and `printed` gains each traceback
/// once.
Diagnostics diagnose_end(const Hub& hub, const std::map<Rank, int>& statuses, std::string& printed);

/// For ranks that have slept or polled for `seconds`.
Diagnostic diagnose_idle(const Hub& hub, double seconds);

}  // namespace meshwright
