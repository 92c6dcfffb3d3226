# The words and pictures that the command line, its HTML page and the explorer share.
add_library(meshwright_report STATIC
  report/text.cpp
  report/bill.cpp
  report/breakdown.cpp
  report/coloring.cpp
  report/cost_tree.cpp
  report/floor_plan.cpp
  report/glossary.cpp
  report/lane_search.cpp
  report/lanes.cpp
  report/markup.cpp
  report/mesh_markup.cpp
  report/page.cpp
  report/picture.cpp
  report/saved_findings.cpp
  report/scaling.cpp
  report/scaling_markup.cpp
  report/script_report.cpp
  report/timeline_markup.cpp
)
target_link_libraries(meshwright_report PUBLIC meshwright_sim)
set_target_properties(meshwright_report PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_subdirectory(gui)

# The commands and their reports, which the program and the Python module share.
add_library(meshwright_commands STATIC
  commands/answer.cpp
  commands/check_command.cpp
  commands/check_script_command.cpp
  commands/convert_commands.cpp
  commands/run_commands.cpp
  commands/serving_output.cpp
  commands/sizes_output.cpp
  commands/cost_output.cpp
  commands/diagnostic_text.cpp
  commands/explain_command.cpp
  commands/explain_script_command.cpp
  commands/explanation_output.cpp
  commands/hang_command.cpp
  commands/output.cpp
  commands/plan_command.cpp
  commands/program_commands.cpp
  commands/progress.cpp
  commands/ranks_command.cpp
  commands/run_json.cpp
  commands/script_run_output.cpp
  commands/run_text.cpp
  commands/ui_command.cpp
)
target_link_libraries(meshwright_commands
  PUBLIC meshwright_exec meshwright_report Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(meshwright_commands PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_subdirectory(python)

add_executable(meshwright
  cli/arguments.cpp
  cli/ci_formats.cpp
  cli/help.cpp
  cli/main.cpp
  cli/measuring_arguments.cpp
  cli/options.cpp
  cli/plan_files.cpp
  cli/rules_command.cpp
)
target_link_libraries(meshwright PRIVATE meshwright_commands CLI11::CLI11)
set_source_files_properties(cli/arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS MESHWRIGHT_VERSION="${PROJECT_VERSION}")

# All that a user runs: the program, and the modules that some of its commands load.
add_custom_target(programs)
add_dependencies(programs meshwright)
if(MESHWRIGHT_TORCH)
  add_dependencies(programs meshwright_engine meshwright-rank)
endif()
if(MESHWRIGHT_GUI)
  add_dependencies(programs meshwright_explorer)
endif()
if(MESHWRIGHT_PYTHON)
  add_dependencies(programs meshwright_python)
endif()
