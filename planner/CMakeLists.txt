# Compile the presets in, as {"name", R"yaml(text)yaml"} pairs.
foreach(kind models gpus frameworks dialects examples)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/${kind}/*.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    cmake_path(GET file STEM LAST_ONLY name)
    file(READ ${file} text)
    string(APPEND ${kind} "{\"${name}\", R\"yaml(${text})yaml\"},")
  endforeach()
endforeach()
# `meshwright rules` prints the manual's own words.
set(rules_page ${PROJECT_SOURCE_DIR}/docs/rules.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rules_page})
file(READ ${rules_page} rules)
file(READ ${PROJECT_SOURCE_DIR}/configs/constants.yaml constants)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../configs/constants.yaml)
configure_file(spec/presets.cpp.in presets.cpp @ONLY)

add_library(meshwright_planner SHARED
  ${CMAKE_CURRENT_BINARY_DIR}/presets.cpp
  cluster/network.cpp
  cluster/profile.cpp
  cluster/topology.cpp
  cost/collectives.cpp
  cost/corrections.cpp
  cost/cost_model.cpp
  cost/exchange.cpp
  cost/floor.cpp
  cost/footprint.cpp
  cost/kernels.cpp
  cost/measured.cpp
  cost/peak.cpp
  cost/play.cpp
  cost/prices.cpp
  cost/score.cpp
  cost/stages.cpp
  cost/step.cpp
  cost/summary.cpp
  cost/timed_block.cpp
  cost/timeline.cpp
  cost/timetable.cpp
  diagnostic.cpp
  formats/codecs.cpp
  formats/comments.cpp
  formats/console.cpp
  formats/derive.cpp
  formats/device_mesh.cpp
  formats/dialect.cpp
  formats/equations.cpp
  formats/export.cpp
  formats/facts.cpp
  formats/files.cpp
  formats/import.cpp
  formats/launch_script.cpp
  formats/nccl_tests.cpp
  formats/nvidia_smi.cpp
  formats/read_command.cpp
  formats/read_config.cpp
  formats/read_python.cpp
  formats/read_slurm.cpp
  formats/reading.cpp
  formats/round_trip.cpp
  formats/shell_conditions.cpp
  formats/shell_script.cpp
  formats/shell_syntax.cpp
  formats/shell_variables.cpp
  formats/trace.cpp
  formats/write_settings.cpp
  mesh/mesh.cpp
  mesh/sampler.cpp
  mesh/seating.cpp
  models/attention.cpp
  models/blocks.cpp
  models/builder.cpp
  models/ends.cpp
  models/experts.cpp
  models/gpt.cpp
  models/inventory.cpp
  models/layers.cpp
  models/linear.cpp
  models/llama.cpp
  models/magi2.cpp
  models/module_names.cpp
  models/split.cpp
  models/wan.cpp
  program/bucket_block.cpp
  program/communicator_id.cpp
  program/differentiate.cpp
  program/lifetimes.cpp
  program/lower.cpp
  program/op.cpp
  program/outline.cpp
  program/palette.cpp
  program/program.cpp
  program/recompute.cpp
  program/ring.cpp
  program/schedule.cpp
  program/sharding.cpp
  program/size.cpp
  program/step_block.cpp
  program/weave.cpp
  rulebook.cpp
  search/candidates.cpp
  search/choices.cpp
  search/leaders.cpp
  search/margin.cpp
  search/orders.cpp
  search/remedies.cpp
  search/search.cpp
  search/sweep.cpp
  spec/actions.cpp
  spec/compatibility.cpp
  spec/complete_model.cpp
  spec/condition.cpp
  spec/config_types.cpp
  spec/constants.cpp
  spec/describe_layout.cpp
  spec/divisibility.cpp
  spec/document.cpp
  spec/expression.cpp
  spec/field.cpp
  spec/formula.cpp
  spec/framework.cpp
  spec/layout.cpp
  spec/model_keys.cpp
  spec/not_modelled.cpp
  spec/parse_expression.cpp
  spec/plan.cpp
  spec/quantity.cpp
  spec/read_cluster.cpp
  spec/read_expect.cpp
  spec/read_hardware_files.cpp
  spec/read_hugging_face.cpp
  spec/read_layout.cpp
  spec/read_measured.cpp
  spec/read_model.cpp
  spec/read_model_keys.cpp
  spec/read_runtime.cpp
  spec/read_wiring.cpp
  spec/read_workload.cpp
  spec/resolve.cpp
  spec/resolve_pipeline.cpp
  spec/schema.cpp
  spec/spelling.cpp
  spec/wiring.cpp
  spec/workload.cpp
  spec/write_layout.cpp
  spec/write_plan.cpp
)
target_compile_features(meshwright_planner PUBLIC cxx_std_20)
target_include_directories(meshwright_planner PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/meshwright>)
target_link_libraries(meshwright_planner
  PUBLIC Boost::headers fmt::fmt nlohmann_json::nlohmann_json ${MESHWRIGHT_YAML})
# Nothing replaces its functions at load time, so they may inline and call each other directly.
target_compile_options(meshwright_planner PRIVATE -fno-semantic-interposition)
target_link_options(meshwright_planner PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(meshwright_planner PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(meshwright_planner PRIVATE Threads::Threads)
