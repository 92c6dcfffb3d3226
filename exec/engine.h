#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "exec/store.h"
#include "sim/check.h"

namespace meshwright {

/// All that a command needs from LibTorch. It is a module, loaded on first need, so the planner and
/// the static checks start in milliseconds, and build without LibTorch.
struct Engine {
  Simulation (*simulate)(const Program& program, const Job& job);
  std::unique_ptr<Store> (*open_store)(const StoreAddress& address);
  /// The number of GPUs that this process sees; nothing in a build without CUDA.
  std::optional<int64_t> (*cuda_devices)();
};

/// The table that a module exports under its own name. Null if `dlerror` has a reason why not.
const void* load_module(const std::string& name);

/// Whether it was built, which is found without loading it.
bool has_engine();

/// Throws a `Failure` if this build has no engine.
const Engine& engine();

/// The program that runs one rank.
std::filesystem::path rank_program();

}  // namespace meshwright
