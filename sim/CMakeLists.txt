# What needs no tensor: the rules, the twin, the test data and the comparison.
file(GLOB recording CONFIGURE_DEPENDS record/*.cpp record/dumps/*.cpp record/program/*.cpp)
add_library(meshwright_sim SHARED
  ${recording}
  check.cpp
  local/checkpoint.cpp
  local/parity.cpp
  rules/clip_norm.cpp
  rules/data_shards.cpp
  rules/device.cpp
  rules/epoch_tail.cpp
  rules/expect.cpp
  rules/gradient_scale.cpp
  rules/gradient_sums.cpp
  rules/groups.cpp
  rules/init_seed.cpp
  rules/loss_mean.cpp
  rules/matching.cpp
  rules/memory.cpp
  rules/noise_seed.cpp
  rules/placement.cpp
  rules/sequence.cpp
  rules/shuffle.cpp
  rules/wired_layout.cpp
  rules/wiring_rules.cpp
  local/safetensors.cpp
  local/shards.cpp
  skipped.cpp
  local/test_data.cpp
  local/twin.cpp
)
target_link_libraries(meshwright_sim PUBLIC meshwright_planner)

# What runs in the user's interpreter is found beside the libraries.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/record/python
  ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/meshwright-recorder SYMBOLIC)
add_subdirectory(record/preload)

if(NOT MESHWRIGHT_TORCH)
  return()
endif()

add_library(meshwright_runtime SHARED
  local/kernels/attention.cpp
  local/kernels/batched_product.cpp
  local/kernels/convolution.cpp
  local/kernels/data.cpp
  local/kernels/gated_norm.cpp
  local/kernels/kernel.cpp
  local/kernels/linear.cpp
  local/kernels/loss.cpp
  local/kernels/norm.cpp
  local/kernels/optimizer.cpp
  local/kernels/pointwise.cpp
  local/kernels/rearrange.cpp
  local/kernels/rotary.cpp
  local/kernels/routing.cpp
  local/kernels/scan.cpp
  local/kernels/serving.cpp
  local/runtime/host_copy.cpp
  local/runtime/interpreter.cpp
  local/runtime/local_world.cpp
  local/runtime/oracle.cpp
  local/runtime/region.cpp
  local/runtime/simulate.cpp
)
target_link_libraries(meshwright_runtime PUBLIC meshwright_sim torch)
# It takes a file from 11 seconds to 3.
target_precompile_headers(meshwright_runtime PRIVATE <ATen/ATen.h>)
