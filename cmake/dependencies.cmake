# Finds the libraries that every build needs, and names all that are missing at once.
set(missing)
macro(need debian_package name)
  find_package(${name} ${ARGN} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian_package})
  endif()
endmacro()

need(libboost-dev Boost 1.74)
need(libcli11-dev CLI11)
need(libfmt-dev fmt)
need(nlohmann-json3-dev nlohmann_json)
need(libtomlplusplus-dev tomlplusplus)
need(libyaml-cpp-dev yaml-cpp)
find_package(ICU QUIET COMPONENTS uc data)
if(NOT ICU_FOUND)
  list(APPEND missing libicu-dev)
endif()
if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Meshwright needs libraries that are not installed. On Debian or Ubuntu:\n"
                      "  apt install ${missing}\n")
endif()
find_package(Threads REQUIRED)

# yaml-cpp got its namespace in 0.8.
set(MESHWRIGHT_YAML yaml-cpp::yaml-cpp)
if(NOT TARGET ${MESHWRIGHT_YAML})
  set(MESHWRIGHT_YAML yaml-cpp)
endif()

if(MESHWRIGHT_TORCH)
  find_package(Torch 2.10 QUIET)
  if(NOT Torch_FOUND)
    message(FATAL_ERROR "The simulator needs LibTorch 2.10 or later. Put it on CMAKE_PREFIX_PATH, "
                        "or pass -DMESHWRIGHT_TORCH=OFF for the planner and the static checks.")
  endif()
endif()
