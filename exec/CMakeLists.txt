# The supervisor's side, which needs no tensor.
add_library(meshwright_exec SHARED
  admission.cpp
  as_run.cpp
  bench_ulysses.cpp
  calibrate.cpp
  worker_group.cpp
  engine.cpp
  interrupt.cpp
  launch.cpp
  measurement.cpp
  rank_process.cpp
  rendezvous.cpp
  run.cpp
  script/listener.cpp
  script/run_script.cpp
  script/scratch.cpp
  script/start_launcher.cpp
  script/start_ranks.cpp
  script/trials.cpp
  spawn.cpp
  trace.cpp
  verdict.cpp
)
target_link_libraries(meshwright_exec PUBLIC meshwright_sim Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

# What times the user's script, in its own interpreter.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/script/python
  ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/meshwright-trial SYMBOLIC)

if(NOT MESHWRIGHT_TORCH)
  return()
endif()

add_library(meshwright_rank SHARED
  rank/cpu_platform.cpp
  rank/warm_up_collectives.cpp
  rank/early_receives.cpp
  rank/expert_kernels.cpp
  rank/fused_attention.cpp
  rank/gloo.cpp
  rank/gpu_platform.cpp
  rank/linear_kernels.cpp
  rank/native_kernels.cpp
  rank/process_groups.cpp
  rank/solo.cpp
  rank/steps.cpp
  rank/stopwatch.cpp
  rank/c10d_store.cpp
  rank/tiled_attention.cpp
  rank/time_collectives.cpp
  rank/time_kernels.cpp
  rank/time_ulysses.cpp
  rank/verify.cpp
  rank/warm_up.cpp
)
target_link_libraries(meshwright_rank PUBLIC meshwright_exec meshwright_runtime)
target_precompile_headers(meshwright_rank REUSE_FROM meshwright_runtime)
# A precompiled header only serves files with the macros that it was made with.
set_target_properties(meshwright_rank PROPERTIES DEFINE_SYMBOL meshwright_runtime_EXPORTS)
# Before every other path: headers that a system has are of another Gloo than LibTorch's.
set_source_files_properties(rank/gloo.cpp PROPERTIES
  COMPILE_OPTIONS "-I;${CMAKE_CURRENT_SOURCE_DIR}/rank/gloo_declarations")

if(TARGET torch_cuda)
  find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED
    HINTS ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/include)  # Where pip puts it.
  target_sources(meshwright_rank PRIVATE rank/cuda.cpp)
  set_source_files_properties(rank/cuda.cpp PROPERTIES
    COMPILE_OPTIONS "-isystem;${NCCL_INCLUDE_DIR}" SKIP_PRECOMPILE_HEADERS ON)
else()
  target_sources(meshwright_rank PRIVATE rank/no_cuda.cpp)
endif()

add_library(meshwright_engine MODULE rank/engine_module.cpp)
target_link_libraries(meshwright_engine PRIVATE meshwright_rank)

add_executable(meshwright-rank rank/main.cpp)
target_link_libraries(meshwright-rank PRIVATE meshwright_rank)
set_target_properties(meshwright-rank PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
