#include <algorithm>
#include <cctype>
#include <string>

#include <fmt/format.h>

#include "planner/interop/writers.h"

namespace meshwright::interop {

std::string torchrun_command(const Nodes& nodes) {
  return fmt::format(
      "torchrun --nnodes {} --nproc-per-node {}{}", nodes.count, nodes.gpus_each,
      nodes.count == 1
          ? " --standalone"
          : " \\\n  --node-rank \"${NODE_RANK:?}\" --master-addr \"${MASTER_ADDR:?}\"");
}

std::string slurm_script(const Plan& plan, const Nodes& nodes, const std::string& command) {
  // Slurm has quoting rules of its own, and puts the name into the names of files.
  std::string name = plan.model ? plan.model->name : "meshwright";
  std::ranges::replace_if(
      name, [](unsigned char letter) { return !std::isalnum(letter) && letter != '.'; }, '-');
  // `--exclusive` grants a node's CPUs, but only `--mem=0` its memory.
  return fmt::format(R"(#!/bin/bash
#SBATCH --job-name={}
#SBATCH --nodes={}
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node={}
#SBATCH --exclusive
#SBATCH --mem=0
set -eu

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR

# Nodes take their ranks in Slurm's order, so neighbours in the mesh are neighbours in the job.
on_each_node() {{
NODE_RANK=$SLURM_NODEID
{}}}
export -f on_each_node
# A task has one CPU unless it asks, and this one starts all the ranks of its node.
srun --cpus-per-task="$SLURM_CPUS_ON_NODE" --kill-on-bad-exit=1 \
  bash -c 'on_each_node "$@"' bash "$@"
)",
                     name, nodes.count, nodes.gpus_each, command);
}

}  // namespace meshwright::interop
