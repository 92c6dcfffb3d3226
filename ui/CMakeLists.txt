# The words and pictures that the command line, its HTML page and the explorer share.
add_library(meshwright_view STATIC
  cli/text.cpp
  view/breakdown.cpp
  view/coloring.cpp
  view/floor_plan.cpp
  view/glossary.cpp
  view/lanes.cpp
  view/markup.cpp
  view/mesh_markup.cpp
  view/page.cpp
  view/picture.cpp
  view/timeline_markup.cpp
)
target_link_libraries(meshwright_view PUBLIC meshwright_sim)
set_target_properties(meshwright_view PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_subdirectory(gui)

# The commands and their reports, which the program and the Python module share.
add_library(meshwright_commands STATIC
  cli/answer.cpp
  cli/check_command.cpp
  cli/convert_commands.cpp
  cli/crew_commands.cpp
  cli/diagnostic_text.cpp
  cli/explain_command.cpp
  cli/output.cpp
  cli/plan_command.cpp
  cli/progress.cpp
  cli/ranks_command.cpp
  cli/run_json.cpp
  cli/run_text.cpp
  cli/ui_command.cpp
)
target_link_libraries(meshwright_commands
  PUBLIC meshwright_exec meshwright_view Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(meshwright_commands PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_subdirectory(python)

add_executable(meshwright
  cli/arguments.cpp
  cli/ci_formats.cpp
  cli/help.cpp
  cli/main.cpp
  cli/plan_files.cpp
  cli/rules_command.cpp
)
target_link_libraries(meshwright PRIVATE meshwright_commands CLI11::CLI11)
set_source_files_properties(cli/arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS MESHWRIGHT_VERSION="${PROJECT_VERSION}")
if(MESHWRIGHT_TORCH)
  add_dependencies(meshwright meshwright_engine meshwright-rank)
endif()

# All that a user runs: the program, and the explorer if it is built.
add_custom_target(programs)
add_dependencies(programs meshwright)
if(MESHWRIGHT_GUI)
  add_dependencies(programs meshwright_explorer)
endif()
if(MESHWRIGHT_PYTHON)
  add_dependencies(programs meshwright_python)
endif()
