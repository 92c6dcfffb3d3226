#pragma once

#include <string_view>

namespace meshwright {

/// Whether `device`, as its driver names it ("NVIDIA H100 80GB HBM3"), is known not to be the GPU
/// that a plan calls `gpu` ("h100-pcie"). A name of the user's own that holds no preset's model
/// may be any device.
bool is_another_device(std::string_view device, std::string_view gpu);

}  // namespace meshwright
