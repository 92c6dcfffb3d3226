#!/usr/bin/env bash
# Packs every C++ dependency but LibTorch into the given folder, as a CMake prefix that can be
# moved to another x86-64 Linux. It runs inside the environment of ./dev, whose files it copies.
set -euo pipefail

bundle=$1
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$(dirname "$CXX")/.."
rm -rf "$bundle"
mkdir -p "$bundle"

# All of Boost is 200 MiB, so take the headers of it and of ICU that the sources reach, and those
# that choose by compiler.
reached_headers() {
  grep -rhE '^#include <(boost|unicode)/' "$root"/{planner,sim,exec,ui,tests} \
    --include='*.cpp' --include='*.h' | "$CXX" -std=c++20 -Iinclude -M -x c++ - |
    grep -oE '(^| )include/(boost|unicode)/[^ ]+' | tr -d ' ' | sort -u
}

reached_headers | xargs cp --parents --target-directory "$bundle"
cp --recursive --no-dereference --parents --target-directory "$bundle" \
  include/{boost/config,catch2,CLI,fmt,nlohmann,toml++,yaml-cpp} \
  lib/lib{Catch2,Catch2Main,fmt,icuuc,yaml-cpp}.so* \
  lib/cmake/{Boost-*,boost_headers-*,Catch2,fmt,tomlplusplus,yaml-cpp} share/cmake/{CLI11,nlohmann_json}

# ICU's tables are 32 MiB, and converting between Unicode's encodings needs none of them.
icu=$(awk '$2 == "U_ICU_VERSION_MAJOR_NUM" {print $3}' include/unicode/uvernum.h)
"$CXX" -shared -x c++ - -Wl,-soname,"libicudata.so.$icu" -o "$bundle/lib/libicudata.so.$icu" \
  <<<"alignas(16) char icudt${icu}_dat[64];"
ln -s "libicudata.so.$icu" "$bundle/lib/libicudata.so"

# Catch2 was built against a newer libstdc++ than many systems have. It serves older compilers too.
"${CXX%c++}strip" lib/libstdc++.so.6 -o "$bundle/lib/libstdc++.so.6"
ln -s libstdc++.so.6 "$bundle/lib/libstdc++.so"

du -sh "$bundle"
