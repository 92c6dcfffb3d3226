#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "planner/base/diagnostic.h"

namespace meshwright {

/// This process's place in a job that `torchrun` or `srun` started.
struct Launch {
  std::string launcher;
  Rank rank = 0;
  int64_t world_size = 1;
  int64_t local_rank = 0;
  std::string host;  ///< Where c10d's store is.
  uint16_t port = 0;
  bool store_is_served = false;  ///< By torchrun's agent. Otherwise rank 0 serves it.
  std::string attempt = "0";     ///< How often torchrun has restarted the job.
};

using Environment = std::function<std::optional<std::string>(const char* name)>;

std::optional<std::string> process_environment(const char* name);

/// Nothing if no launcher started this process. torchrun's variables win, since it may itself run
/// under `srun`. A Slurm step of one task is no launch: it is a shell, or a wish to start the ranks
/// here. Throws a `Failure` if a variable is missing or malformed.
std::optional<Launch> find_launch(const Environment& environment = process_environment);

std::string host_name();

/// The first host of a Slurm host list such as `gpu[007-012,020],fat1`.
std::string first_host(std::string_view list);

/// The device of one rank: `cpu` or `cuda:N`. `asked` is what `--device` says, and is kept if it
/// names one; otherwise the rank takes the GPU of its local rank, or the CPU if there is no GPU.
/// `gpus` is nothing in a build without CUDA. Under `srun --gpus-per-task=1`, every task sees its
/// own GPU as number 0. Throws a `Failure` if the device is not there.
std::string choose_device(std::string_view asked, std::optional<int64_t> gpus, int64_t local_rank,
                          bool under_slurm);

}  // namespace meshwright
