# Presets, the rules' texts and fonts are compiled in, and modules are found beside the libraries,
# so the installed tree can be moved. The component `runtime` is all that a wheel takes.
include(CMakePackageConfigHelpers)

set(libraries meshwright_planner meshwright_sim meshwright_exec)
foreach(library IN LISTS libraries)
  string(REPLACE meshwright_ "" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
  add_library(Meshwright::${name} ALIAS ${library})
endforeach()
install(TARGETS ${libraries} EXPORT MeshwrightTargets LIBRARY COMPONENT runtime)
install(TARGETS meshwright RUNTIME COMPONENT runtime)
install(DIRECTORY sim/record/python/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/meshwright-recorder
  COMPONENT runtime FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(DIRECTORY exec/script/python/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/meshwright-trial
  COMPONENT runtime FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
foreach(part meshwright_preload
    meshwright_runtime meshwright_rank meshwright_engine meshwright-rank meshwright_explorer)
  if(TARGET ${part})
    install(TARGETS ${part} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
  endif()
endforeach()

if(SKBUILD)
  # A wheel brings the libraries that it was built with.
  foreach(library fmt::fmt ${MESHWRIGHT_YAML})
    get_target_property(type ${library} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      get_target_property(link ${library} LOCATION)
      file(REAL_PATH ${link} file)
      install(FILES ${file} RENAME $<TARGET_SONAME_FILE_NAME:${library}>
        DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
    endif()
  endforeach()
  # CMake knows no SONAME of ICU's libraries.
  string(REGEX MATCH "^[0-9]+" icu_major ${ICU_VERSION})
  foreach(part uc data)
    get_target_property(link ICU::${part} LOCATION)
    file(REAL_PATH ${link} file)
    install(FILES ${file} RENAME libicu${part}.so.${icu_major}
      DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
  endforeach()
  return()
endif()

install(DIRECTORY planner sim exec DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/meshwright
  FILES_MATCHING PATTERN *.h REGEX "/(sim/local/kernels|sim/local/runtime|sim/record/python|sim/record/preload|exec/rank|exec/script/python)$" EXCLUDE)
install(DIRECTORY configs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/meshwright)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/meshwright)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Meshwright)
write_basic_package_version_file(MeshwrightConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT MeshwrightTargets NAMESPACE Meshwright:: DESTINATION ${package})
install(FILES cmake/MeshwrightConfig.cmake ${PROJECT_BINARY_DIR}/MeshwrightConfigVersion.cmake
  DESTINATION ${package})
