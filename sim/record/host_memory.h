#pragma once

#include <cstdint>

namespace meshwright {

/// What this process and its children can still take without swapping: the machine's available
/// memory, or what their control group has left if that is less.
int64_t spare_host_bytes();

}  // namespace meshwright
