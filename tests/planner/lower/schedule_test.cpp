#include "planner/lower/schedule.h"

#include <algorithm>
#include <deque>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

namespace meshwright {
namespace {

char letter_of(Phase phase) {
  if (is_forward(phase)) return 'F';
  if (phase == Phase::inputs) return 'I';
  if (phase == Phase::retire) return 'R';
  return is_backward(phase) ? 'B' : 'W';
}

/// `F0 F1 B0`: the passes of one stage, each after the number of its chunk if there are several.
std::string passes(const Pipeline& pipeline, int64_t stage) {
  std::string text;
  for (const auto [kind, chunk, micro_batch] : actions_of(pipeline, stage)) {
    text += " " + (pipeline.chunks > 1 ? std::to_string(chunk) : "") + "FBIW"[kind] +
            std::to_string(micro_batch);
  }
  return text.substr(1);
}

TEST_CASE("gpipe runs every forward pass first") {
  CHECK(passes({Schedule::gpipe, 2, 3}, 0) == "F0 F1 F2 B0 B1 B2");
  CHECK(passes({Schedule::gpipe, 2, 3}, 1) == "F0 F1 F2 B0 B1 B2");
}

TEST_CASE("1f1b fills the later stages, then alternates") {
  CHECK(passes({Schedule::one_f_one_b, 3, 4}, 0) == "F0 F1 F2 B0 F3 B1 B2 B3");
  CHECK(passes({Schedule::one_f_one_b, 3, 4}, 1) == "F0 F1 B0 F2 B1 F3 B2 B3");
  CHECK(passes({Schedule::one_f_one_b, 3, 4}, 2) == "F0 B0 F1 B1 F2 B2 F3 B3");
  CHECK(passes({Schedule::one_f_one_b, 3, 1}, 0) == "F0 B0");
}

TEST_CASE("interleaving takes a round of micro-batches through one chunk at a time") {
  CHECK(passes({Schedule::interleaved, 2, 4, 2}, 0) ==
        "0F0 0F1 1F0 1F1 0F2 1B0 0F3 1B1 1F2 0B0 1F3 0B1 1B2 1B3 0B2 0B3");
  CHECK(passes({Schedule::interleaved, 2, 3, 2}, 1) ==
        "0F0 0F1 0F2 1F0 1B0 1F1 1B1 1F2 1B2 0B0 0B1 0B2");
  CHECK(passes({Schedule::gpipe, 2, 2, 2}, 1) == "0F0 0F1 1F0 1F1 1B0 1B1 0B0 0B1");
}

TEST_CASE("zero_bubble puts weight gradients off, the more the later the stage") {
  CHECK(passes({Schedule::zero_bubble, 2, 3}, 0) == "F0 F1 I0 W0 F2 I1 W1 I2 W2");
  CHECK(passes({Schedule::zero_bubble, 2, 3}, 1) == "F0 I0 F1 I1 W0 F2 I2 W1 W2");
}

TEST_CASE("1f1b retires a gradient as soon as the next input proves that it arrived") {
  std::string letters;
  for (const Call& call : schedule_stage({Schedule::one_f_one_b, 2, 4}, 1)) {
    if (call.phase != Phase::begin && call.phase != Phase::finish) letters += letter_of(call.phase);
  }
  CHECK(letters == "FBFBFRBFRBRR");
}

Pipeline any_pipeline() {
  const Schedule schedule = GENERATE(Schedule::gpipe, Schedule::one_f_one_b, Schedule::interleaved,
                                     Schedule::zero_bubble);
  return {schedule, GENERATE(1, 2, 4), GENERATE(1, 3, 6, 12), GENERATE(1, 3),
          GENERATE(true, false)};
}

TEST_CASE("each pass is run, then retired unless it sent nothing, and the ends are marked") {
  const Pipeline pipeline = any_pipeline();
  const auto [schedule, stages, count, chunks, trains, actions] = pipeline;
  for (int64_t stage = 0; stage < stages; ++stage) {
    std::vector<std::vector<std::string>> lives(chunks, std::vector<std::string>(count));
    std::vector<std::vector<Phase>> phases(chunks);
    int64_t held = 0;
    int64_t most_held = 0;
    for (const Call& call : schedule_stage(pipeline, stage)) {
      if (call.phase == Phase::begin || call.phase == Phase::finish) continue;
      lives.at(call.chunk).at(call.micro_batch) += letter_of(call.phase);
      if (call.phase != Phase::retire) phases[call.chunk].push_back(call.phase);
      held += is_forward(call.phase) ? 1 : is_backward(call.phase) ? -1 : 0;
      most_held = std::max(most_held, held);
    }
    const bool parallel = schedule == Schedule::zero_bubble;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      std::string life = !trains ? "F" : parallel ? "FIW" : "FB";
      if (chunk * stages + stage != (trains ? 0 : stages * chunks - 1)) life += 'R';
      CHECK(lives[chunk] == std::vector(count, life));
      CHECK(phases[chunk].front() == Phase::first_forward);
      if (trains)
        CHECK(phases[chunk].back() == (parallel ? Phase::last_weights : Phase::last_backward));
    }
    if (trains) CHECK(most_held == in_flight(pipeline, stage));
  }
}

TEST_CASE("no named schedule deadlocks, although retiring waits for the receiver") {
  const Pipeline pipeline = any_pipeline();
  CAPTURE(name_of(pipeline.schedule), pipeline.stages, pipeline.micro_batches, pipeline.chunks);
  std::vector<std::deque<Call>> left;
  for (int64_t stage = 0; stage < pipeline.stages; ++stage) {
    const std::vector<Call> calls = schedule_stage(pipeline, stage);
    left.emplace_back(calls.begin(), calls.end());
  }
  std::set<std::tuple<int64_t, int32_t, bool, int32_t>> done;
  const auto can_run = [&](int64_t stage, const Call& call) {
    const bool retires = call.phase == Phase::retire;
    if (!retires && !is_forward(call.phase) && !is_backward(call.phase)) return true;
    const bool forward = retires ? !pipeline.trains : is_forward(call.phase);
    const auto other = neighbour_of(pipeline, {stage, call.chunk}, forward == retires ? 1 : -1);
    if (other && !done.contains({other->stage, other->chunk, forward, call.micro_batch})) {
      return false;
    }
    done.insert({stage, call.chunk, forward, call.micro_batch});
    return true;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int64_t stage = 0; stage < pipeline.stages; ++stage) {
      for (auto& calls = left[stage]; !calls.empty() && can_run(stage, calls.front());
           moved = true) {
        calls.pop_front();
      }
    }
  }
  CHECK(std::ranges::all_of(left, [](const auto& calls) { return calls.empty(); }));
}

}  // namespace
}  // namespace meshwright
