#pragma once

#include "sim/local/parity.h"

namespace meshwright {

/// The checked steps of an fp32 job on a single rank. It runs the model's forward ops with every
/// degree 1, and takes gradients from LibTorch's autograd. It shares no sharding, gradient rule,
/// pass or optimizer kernel with the program that it judges, and of the wiring only the seeds.
Reference run_oracle(const Job& job, size_t threads = 1);

/// `compare`. Where two experts all but tie for a token, either choice is right, so the oracle runs
/// again and follows the ranks' if that makes a difference.
Parity judge(const Program& program, const Job& job, std::span<const Readings> readings,
             const Reference& reference);

}  // namespace meshwright
