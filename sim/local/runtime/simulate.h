#pragma once

#include "sim/local/parity.h"

namespace meshwright {

/// Runs one step of every rank in this process, and holds it against the oracle. There are no
/// threads and no sockets, so the result is the same on every run. The program must be lowered
/// from `job`, in fp32, and must pass `verify`.
Simulation simulate(const Program& program, const Job& job);

}  // namespace meshwright
