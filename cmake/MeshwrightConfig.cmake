# Gives Meshwright::planner, Meshwright::sim (the static rules) and Meshwright::exec.
include(CMakeFindDependencyMacro)
find_dependency(Boost CONFIG)
find_dependency(fmt)
find_dependency(ICU COMPONENTS uc data)
find_dependency(nlohmann_json)
find_dependency(Threads)
find_dependency(yaml-cpp)
include(${CMAKE_CURRENT_LIST_DIR}/MeshwrightTargets.cmake)
