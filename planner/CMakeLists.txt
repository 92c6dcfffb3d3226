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
configure_file(base/presets.cpp.in presets.cpp @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(meshwright_planner SHARED ${CMAKE_CURRENT_BINARY_DIR}/presets.cpp ${sources})
target_compile_features(meshwright_planner PUBLIC cxx_std_20)
target_include_directories(meshwright_planner PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/meshwright>)
target_link_libraries(meshwright_planner
  PUBLIC Boost::headers fmt::fmt ICU::uc ICU::data nlohmann_json::nlohmann_json ${MESHWRIGHT_YAML})
# Nothing replaces its functions at load time, so they may inline and call each other directly.
target_compile_options(meshwright_planner PRIVATE -fno-semantic-interposition)
target_link_options(meshwright_planner PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(meshwright_planner PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(meshwright_planner PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Some distributions' target links a compiled toml++, which a wheel would then have to carry.
target_include_directories(meshwright_planner SYSTEM PRIVATE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
