cmake_minimum_required(VERSION 3.25)
project(Meshwright VERSION 0.1.0 LANGUAGES C CXX)

option(MESHWRIGHT_TORCH "Build the simulator and the executor, which need LibTorch" ON)
option(MESHWRIGHT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(MESHWRIGHT_FUZZ "Build only the planner and its fuzzers, which needs Clang" OFF)

# It halves the time of a build and of the linter. So a name that is local to a file must still be
# unique in its target, which tests/unity.py checks.
option(CMAKE_UNITY_BUILD "Compile several sources as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

include(GNUInstallDirs)
file(RELATIVE_PATH to_libraries /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
list(PREPEND CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${to_libraries})
# Other projects' libraries stay where they were found, but a wheel carries its own.
if(SKBUILD)
  # Unlike RUNPATH, RPATH also holds for what those libraries load, such as ICU's data.
  add_link_options(LINKER:--disable-new-dtags)
else()
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# Values are plain structs whose trailing members have defaults, so leaving those out is meant.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers)

include(cmake/dependencies.cmake)

if(MESHWRIGHT_FUZZ)
  add_subdirectory(tests/fuzz)
  return()
endif()

# Dependencies run one way: ui → exec → sim → planner.
add_subdirectory(planner)
add_subdirectory(sim)
add_subdirectory(exec)
add_subdirectory(ui)
include(cmake/install.cmake)

if(MESHWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
