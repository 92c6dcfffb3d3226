#!/usr/bin/env bash
# The tests that need a GPU, for a machine that has PyTorch from pip and no network. docs/gpu.md
# says what each part shows.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
here=$root/tests/gpu
bundle=$root/build-deps
build=$root/build-gpu
meshwright=$build/bin/meshwright
results=$build/results
device=cuda
shrink=()
failures=()

usage() {
  cat <<'TEXT'
usage: tests/gpu.sh [--rehearse] [--results DIR] PART...

  bundle         pack the C++ libraries into build-deps/; run it where ./dev works
  build          build in build-gpu/, against the PyTorch of python3; bundles first if it must
  parity         hold one rank against the reference kernels and the oracle
  nccl           the same for two ranks, on two GPUs or sharing one
  kernels        experts, fp8, a window in a CUDA graph, and receives that are posted early
  script         check, explain and run of one training script, against each other
  video          Wan, and MAGI-2 with offload and CUDA graphs; on four GPUs, bench ulysses
  solo           single ranks of Llama 3 8B and 70B: within 5% and 3% of the prediction
  calibrate      print the efficiencies for configs/gpus/h100.yaml
  speed          a step beside eager PyTorch
  all            every part but bundle

  --rehearse     use the CPU, and small twins of the large models
  --results DIR  where the log and the reports go (default: build-gpu/results)
TEXT
}

# A GPU is seldom at hand, so one failure does not keep the other checks from running.
check() {
  local name=$1
  shift
  printf '\n== %s\n' "$name"
  "$@" || failures+=("$name")
}

# Prints the path of a copy of the plan in tests/gpu/ that has the given layout.
with_layout() {
  { cat "$here/$1"; echo "layout: {$2}"; } >"$build/plan.yaml"
  echo "$build/plan.yaml"
}

run() {
  "$meshwright" run --device "$device" --timeout 90s "$@"
}

# NCCL refuses two ranks on one GPU of one host. Told that they are on two hosts, it has them talk
# through sockets.
on_two_ranks() {
  local rank pid pids=() status=0
  for rank in 0 1; do
    (
      export RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=2
      export MASTER_ADDR=127.0.0.1 MASTER_PORT=${MASTER_PORT:-29517} NCCL_DEBUG=${NCCL_DEBUG:-WARN}
      ((gpus >= 2)) || export LOCAL_RANK=0 NCCL_HOSTID=host-$rank NCCL_NET=Socket
      "$@"
    ) &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  return $status
}

part_bundle() {
  "$root/dev" exec "$here/bundle.sh" "$bundle"
}

part_build() {
  [[ -d $bundle ]] || part_bundle
  local torch
  torch=$(python3 -c 'import torch; print(torch.utils.cmake_prefix_path)')
  # -L has the linker take the bundle's libstdc++ in place of the compiler's.
  LDFLAGS=-L$bundle/lib cmake -S "$root" -B "$build" -G Ninja --log-level=ERROR -Wno-dev \
    -DCMAKE_PREFIX_PATH="$bundle;$torch" -DCMAKE_BUILD_RPATH="$bundle/lib" \
    -DCMAKE_CXX_FLAGS_RELEASE="${MESHWRIGHT_OPTIMIZE:--O2}" -DTORCH_CUDA_ARCH_LIST=9.0
  cmake --build "$build" --parallel "$(nproc)" --target programs tensor_tests
}

part_parity() {
  check "kernels, NCCL and events" "$build/bin/tensor_tests" "[device]"
  check "one rank" run --verify --trace "$results/trace.json" \
    "$(with_layout small.yaml "micro_batch_size: 2")"
}

part_nccl() {
  local gpus layout
  gpus=$(python3 -c 'import torch; print(torch.cuda.device_count())')
  for layout in "dp_shard: 2" "tp: 2" "ulysses: 2" "ring: 2" "pp: 2"; do
    check "$layout" on_two_ranks run --verify --steps 2 \
      "$(with_layout small.yaml "$layout, micro_batch_size: 2")"
  done
  check "pp: 2, with large messages" on_two_ranks run "${shrink[@]}" --steps 2 "$here/wide.yaml"
}

part_kernels() {
  local gpus
  gpus=$(python3 -c 'import torch; print(torch.cuda.device_count())')
  check "experts on two ranks" on_two_ranks run --verify --steps 2 \
    "$(with_layout experts.yaml "dp: 2, ep: 2, micro_batch_size: 2")"
  check "a window, replayed" run --verify --steps 2 --set runtime.compile_regions=true \
    "$(with_layout experts.yaml "micro_batch_size: 2")"
  check "fp8" run --steps 2 --set runtime.matmul_dtype=fp8 \
    "$(with_layout small.yaml "micro_batch_size: 2")"
  check "early receives, with large messages" on_two_ranks run "${shrink[@]}" --steps 2 \
    --set runtime.overlap_pp=true --set layout.virtual_stages=2 "$here/wide.yaml"
}

# Succeeds if the command fails, and names the rule.
breaks() {
  local rule=$1 output
  shift
  output=$("$@" 2>&1) && return 1
  echo "$output"
  [[ $output == *"error[$rule"* ]]
}

# Sends all of a command's output to a file too.
logged() {
  local file=$1
  shift
  "$@" 2>&1 | tee "$file"
}

saved_in() {
  "${@:2}" >"$1"
}

part_script() {
  local gpus train=$here/train.py two=$build/two.yaml one=$results/one.yaml
  gpus=$(python3 -c 'import torch; print(torch.cuda.device_count())')
  echo "layout: {dp_shard: 2}" >"$two"
  check "check of a script" logged "$results/checked.txt" \
    "$meshwright" check "$two" --steps 3 -- "$train"
  check "its real run" logged "$results/ran.txt" on_two_ranks run "$two" -- "$train"
  check "the same losses" python3 "$here/script_agreement.py" losses \
    "$results/checked.txt" "$results/ran.txt"
  check "check finds a deadlock" breaks schedule. "$meshwright" check "$two" -- "$train" --deadlock
  check "which is real" breaks schedule.hang on_two_ranks \
    "$meshwright" run --device "$device" --timeout 40s "$two" -- "$train" --deadlock

  local size=(--large)
  [[ $device == cuda ]] || size=()
  echo "{cluster: {gpu: h100, gpus: 1}, layout: {dp_shard: 1}}" >"$one"
  check "explain of the script" saved_in "$results/explained.json" \
    "$meshwright" explain "$one" --format json -- "$train" "${size[@]}"
  check "its real cost" run "$one" -o "$results/script.json" -- "$train" "${size[@]}"
  [[ $device != cuda ]] || check "as explained" python3 "$here/script_agreement.py" cost \
    "$results/explained.json" "$results/script.json"
}

part_video() {
  local gpus degrees
  gpus=$(python3 -c 'import torch; print(torch.cuda.device_count())')
  check "MAGI-2, offloaded and replayed" run --verify --steps 3 \
    "$(with_layout magi2.yaml "offload: layerwise")"
  check "MAGI-2, gathered from two ranks" on_two_ranks run --verify --steps 3 \
    "$(with_layout magi2.yaml "dp: 2, offload: layerwise_allgather")"
  check "MAGI-2, uneven shards" on_two_ranks run --verify --steps 3 \
    "$(with_layout magi2.yaml "ulysses: 2")"
  check "Wan, padded" on_two_ranks run --verify --steps 2 \
    "$root/configs/examples/wan-sp2-padded.yaml"
  if ((gpus < 4)); then
    echo "bench ulysses needs four GPUs, and there are $gpus"
    return
  fi
  for degrees in "4 1" "2 2"; do
    check "uaa at $degrees" "$meshwright" bench ulysses --ulysses "${degrees% *}" \
      --ring "${degrees#* }" --max-ratio 3 --max-ms 10
  done
}

solo() {
  local plan=$results/$1.yaml report=$results/$1-rank-$2.json name
  # A profile is refused for another device than its own, and this one need not be an H100.
  name=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["device"])' <"$results/profile.json")
  sed "s|gpu: h100|profile: profile.json, gpu: {from: h100, name: $name}|" "$here/$1.yaml" >"$plan"
  check "$1, rank $2" run --solo "$2" "${shrink[@]}" --steps 3 -o "$report" "$plan"
  # A rehearsal's twin is too small for its time to mean anything.
  [[ $device != cuda ]] || check "$1, rank $2, as predicted" python3 "$here/agreement.py" "$report"
}

part_solo() {
  [[ -f $results/profile.json ]] || part_calibrate
  solo llama3-8b 0
  solo llama3-70b 0    # The first stage holds the most memory,
  solo llama3-70b 511  # and the last computes the longest.
}

calibrate() {
  "$meshwright" calibrate --device "$device" -o "$results/profile.json" &&
    python3 "$here/efficiencies.py" "$results/profile.json" "$root/configs/gpus/h100.yaml"
}

part_calibrate() {
  check calibrate calibrate
}

part_speed() {
  local benchmark=step-gpu
  [[ $device == cuda ]] || benchmark=step
  check speed python3 "$root/tests/bench" "$meshwright" $benchmark
}

run_parts() {
  local part
  for part; do
    SECONDS=0
    "part_$part"
    printf '\n%s took %d s\n' "$part" $SECONDS
  done
  ((${#failures[@]} == 0)) && return
  printf 'FAILED: %s\n' "${failures[@]}"
  return 1
}

refuse() {
  usage >&2
  exit 2
}

parts=()
while (($#)); do
  case $1 in
    --rehearse)
      device=cpu
      shrink=(--twin)
      export CUDA_VISIBLE_DEVICES=
      ;;
    --results)
      results=${2:-}
      shift
      [[ -n $results ]] || refuse
      ;;
    bundle | build | parity | nccl | kernels | script | video | solo | calibrate | speed) parts+=("$1") ;;
    all) parts+=(build parity nccl kernels script video calibrate solo speed) ;;
    -h | --help)
      usage
      exit
      ;;
    *) refuse ;;
  esac
  shift
done
((${#parts[@]})) || refuse

mkdir -p "$results"
run_parts "${parts[@]}" 2>&1 | tee --append "$results/log.txt"
