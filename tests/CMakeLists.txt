find_package(Catch2 3 REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_library(test_fixtures STATIC
  planner/fixtures.cpp planner/random_family.cpp planner/random_plan.cpp sim/damage.cpp)
target_link_libraries(test_fixtures PUBLIC meshwright_sim)

# Tests are quick at any optimisation level, and Catch2's macros are slow to optimise.
add_compile_options(-O0)

# The planner, the static rules, the comparison and the supervisor: all that needs no tensor.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER core_sources EXCLUDE REGEX "/exec/rank/|/sim/runtime/|/differentiate_test")
add_executable(core_tests ${core_sources})
target_link_libraries(core_tests PRIVATE
  meshwright_exec meshwright_gui_state test_fixtures Catch2::Catch2WithMain)
add_test(NAME core COMMAND core_tests)

if(NOT MESHWRIGHT_TORCH)
  return()
endif()

# One process for all of these, since loading LibTorch takes longer than most of them.
add_executable(tensor_tests
  exec/rank/device_test.cpp
  exec/rank/warm_up_test.cpp
  planner/lower/differentiate_test.cpp
  sim/runtime/generation_test.cpp
  sim/runtime/simulate_test.cpp
)
target_link_libraries(tensor_tests PRIVATE meshwright_rank test_fixtures Catch2::Catch2WithMain)
add_test(NAME tensor COMMAND tensor_tests)

# Each file of end-to-end tests is a test of its own, so that ctest runs them side by side.
file(GLOB scripts CONFIGURE_DEPENDS e2e/test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REPLACE "test_" "e2e." name ${name})
  add_test(NAME ${name} COMMAND Python3::Interpreter -m pytest ${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT MESHWRIGHT=$<TARGET_FILE:meshwright>)
endforeach()
if(NOT MESHWRIGHT_GUI)
  set_tests_properties(e2e.ui PROPERTIES DISABLED ON)
endif()

if(MESHWRIGHT_PYTHON)
  add_test(NAME python COMMAND Python3::Interpreter -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(python PROPERTIES
    ENVIRONMENT "MESHWRIGHT=$<TARGET_FILE:meshwright>;PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()
