#pragma once

#include "ui/cli/arguments.h"

// The flags of the commands that start real processes.
namespace meshwright::cli {

void add_run(CLI::App& parent, Arguments& arguments);
void add_bench_and_calibrate(CLI::App& parent, Arguments& arguments);

}  // namespace meshwright::cli
