#include "planner/cost/cached/step.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "tests/planner/dice.h"
#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

using Catch::Approx;

/// Of one virtual stage. I and W each take half of the backward pass.
struct StagePace {
  double forward, backward;

  [[nodiscard]] double of(Phase phase) const {
    if (is_forward(phase)) return forward;
    if (phase == Phase::backward || phase == Phase::last_backward) return backward;
    return phase >= Phase::inputs && phase <= Phase::last_weights ? backward / 2 : 0;
  }
};

StagePace random_pace(Dice& dice) {
  const auto forward = static_cast<double>(20 + dice.below(10));
  return {forward, 2 * forward + static_cast<double>(dice.below(5))};
}

/// Stages that compute for so many seconds, then hand on their result at no cost.
StepTime time_of(const std::vector<StagePace>& paces, const Pipeline& pipeline) {
  std::vector<StageTime> stages(pipeline.stages);
  std::vector<const StageTime*> pointers;
  for (int64_t index = 0; index < pipeline.stages; ++index) {
    for (int32_t chunk = 0; chunk < pipeline.chunks; ++chunk) {
      stages[index].chunks.push_back({chunk});
      RoutineTimes& routines = stages[index].routines.emplace_back();
      for (const Phase phase : every<Phase>()) {
        const double seconds = paces[chunk * pipeline.stages + index].of(phase);
        routines[phase] = {.seconds = seconds, .sends_at = seconds};
      }
    }
    pointers.push_back(&stages[index]);
  }
  return step_time(pointers, ScheduleGraphs().of(pipeline));
}

StepTime time_of(const std::vector<StagePace>& paces, Schedule schedule, int64_t micro_batches) {
  return time_of(paces, {schedule, std::ssize(paces), micro_batches});
}

/// The longest path through every pass of every micro-batch, relaxed until it holds still.
double full_recurrence(const std::vector<StagePace>& paces, const Pipeline& pipeline) {
  std::vector<std::vector<Call>> schedules;
  schedules.reserve(pipeline.stages);
  for (int64_t stage = 0; stage < pipeline.stages; ++stage) {
    schedules.push_back(schedule_stage(pipeline, stage));
  }
  std::vector<double> ends(2 * (paces.size() + 2) * pipeline.micro_batches);
  const auto done_at = [&](int64_t place, const Call& call) -> double& {
    const int64_t pass = (place + 1) * pipeline.micro_batches + call.micro_batch;
    return ends[2 * pass + (is_forward(call.phase) ? 0 : 1)];
  };
  double end = 0;
  for (bool changed = true; std::exchange(changed, false);) {
    for (int64_t stage = 0; stage < pipeline.stages; ++stage) {
      double now = 0;
      for (const Call& call : schedules[stage]) {
        const int64_t place = call.chunk * pipeline.stages + stage;
        const bool forward = is_forward(call.phase);
        const bool travels = forward || is_backward(call.phase);
        if (travels) now = std::max(now, done_at(place + (forward ? -1 : 1), call));
        now += paces[place].of(call.phase);
        if (travels && std::exchange(done_at(place, call), now) != now) changed = true;
      }
      end = std::max(end, now);
    }
  }
  return end;
}

TEST_CASE("interleaving divides the bubble by the chunks") {
  const int count = GENERATE(4, 8, 1000);
  const StepTime time =
      time_of(std::vector<StagePace>(12, {1, 2}), {Schedule::interleaved, 4, count, 3});
  CHECK(time.step == Approx(9 * count + 3 * 3));
  CHECK(time.bubble == Approx(3 * 3));
}

TEST_CASE("zero_bubble leaves a bubble of (pp - 1)(F + I - W)") {
  const int count = GENERATE(8, 17, 1000);
  CHECK(time_of(std::vector<StagePace>(4, {1, 2}), Schedule::zero_bubble, count).bubble ==
        Approx(3));
}

TEST_CASE("a step that only runs forward has a bubble of pp - 1 forward passes") {
  const Pipeline pipeline{Schedule::one_f_one_b, 4, 100, 1, false};
  CHECK(time_of(std::vector<StagePace>(4, {1, 2}), pipeline).step == Approx(103));
}

TEST_CASE("a listed schedule that deadlocks is named, and still has a time") {
  const Action f0{Action::forward, 0, 0};
  const Action f1{Action::forward, 0, 1};
  const Action b0{Action::backward, 0, 0};
  const Action b1{Action::backward, 0, 1};
  const auto listed = [](ActionLists lists) {
    return Pipeline{
        Schedule::listed, 2, 2, 1, true, std::make_shared<ActionLists>(std::move(lists))};
  };
  const Pipeline sound = listed({{f0, f1, b0, b1}, {f0, b0, f1, b1}});
  const Pipeline stuck = listed({{f0, b0, f1, b1}, {f0, f1, b0, b1}});
  CHECK_FALSE(schedule_graph_of(sound).deadlocks);
  CHECK(schedule_graph_of(stuck).deadlocks);
  CHECK(time_of({{1, 2}, {1, 2}}, sound).step == Approx(9));
  const StepTime time = time_of({{1, 2}, {1, 2}}, stuck);
  CHECK(time.step - time.bubble == Approx(6));
}

TEST_CASE("equal stages leave a bubble of pp - 1 micro-batches") {
  const Schedule schedule = GENERATE(Schedule::gpipe, Schedule::one_f_one_b);
  const int count = GENERATE(1, 4, 17, 1000);
  CAPTURE(name_of(schedule), count);
  const StepTime time = time_of(std::vector<StagePace>(4, {1, 2}), schedule, count);
  CHECK(time.step == Approx(3 * (count + 3)));
  CHECK(time.bubble == Approx(3 * 3));
}

TEST_CASE("the slowest stage sets the pace") {
  const StepTime time = time_of({{1, 2}, {2, 4}}, Schedule::one_f_one_b, 100);
  CHECK(time.stage == 1);
  CHECK(time.step == Approx(1 + 100 * 6 + 2));
}

TEST_CASE("communication costs what compute does not hide, and slows what hides it") {
  const Mesh mesh(tiny_job("dp: 2").layout);
  Network network(cluster_from("gpu: {from: h100, overlap_slowdown: 0.1}, gpus: 2"));
  const CollectiveCall sum{OpKind::all_reduce, Group::dp, 0, 1e9};
  const double alone = call_seconds(sum, mesh, network);
  const auto beside = [&](double compute, bool is_closed) {
    BlockSummary block{.collectives = {sum}, .most_sync_points = 2};
    block.bodies[Entry::settle] = {
        .sync_points = {{.kind = SyncPoint::start, .stream = Stream::replica, .group = Group::dp},
                        {.before = {compute}, .kind = SyncPoint::wait, .group = Group::dp}},
        .is_closed = is_closed};
    const TimedBlock on_mesh = timed(block, mesh, network);
    const std::array blocks{&on_mesh};
    const ParameterWorkInvocations invocations{.finish = {{0, 0, Entry::settle}}};
    const Layout layout;
    StreamSimulator simulator({}, network.cluster().gpu.constants.overlap_slowdown);
    simulator.prepare(layout, blocks, 0);
    return std::pair(simulator.simulate(invocations).finish.seconds,
                     simulator.breakdown(invocations.finish, Phase::finish).exposed[Group::dp]);
  };
  const bool is_closed = GENERATE(false, true);
  CHECK(beside(alone / 4, is_closed).first == Approx(alone));
  CHECK(beside(alone / 4, is_closed).second == Approx(0.75 * alone));
  CHECK(beside(2 * alone, is_closed).first == Approx(2.1 * alone));
  CHECK(beside(2 * alone, is_closed).second == Approx(0.1 * alone));
}

TEST_CASE("a closed body takes as long in one piece as mark by mark, however late the host is") {
  const Mesh mesh(tiny_job("tp: 2").layout);
  Network network(cluster_from("gpu: h100, gpus: 2"));
  Dice dice(GENERATE(range(0, 40)));
  const auto segment = [&] {
    return Segment{1e-3 * static_cast<double>(dice.below(5)),
                   1e-3 * static_cast<double>(dice.below(8))};
  };
  BlockSummary block{.collectives = {{OpKind::all_reduce, Group::tp, 0, 1e9}},
                     .most_sync_points = 6};
  BodySummary& body = block.bodies[Entry::forward];
  for (int32_t handle = 0; handle < 6; handle += 2) {
    for (const SyncPoint::Kind kind : {SyncPoint::start, SyncPoint::wait}) {
      body.sync_points.push_back({segment(), 0, kind, Stream::model, Group::tp, 0, handle});
    }
  }
  body.after = segment();
  const auto seconds = [&](bool is_closed) {
    body.is_closed = is_closed;
    const TimedBlock on_mesh = timed(block, mesh, network);
    const std::array blocks{&on_mesh};
    const Layout pipelined = tiny_job("pp: 2").layout;
    StreamSimulator simulator({}, network.cluster().gpu.constants.overlap_slowdown);
    simulator.prepare(pipelined, blocks, 0);
    return simulator.simulate({.finish = std::vector<SlotInvocation>(4, {0, 0, Entry::forward})})
        .finish.seconds;
  };
  CHECK(seconds(true) == Approx(seconds(false)));
}

TEST_CASE("the extrapolated step of random stages follows the full recurrence") {
  const auto seed = GENERATE(range(0, 200));
  Dice dice(seed);
  const int64_t stages = 2 + dice.below(7);
  const int64_t count = 1 + dice.below(12 * stages);
  std::vector<StagePace> paces(stages);
  for (StagePace& pace : paces) pace = random_pace(dice);
  CAPTURE(seed, stages, count);
  const auto ratio = [&](Schedule schedule) {
    return time_of(paces, schedule, count).step / full_recurrence(paces, {schedule, stages, count});
  };
  CHECK(ratio(Schedule::gpipe) == Approx(1));

  // Among stages that nearly tie, the slowest may take over only later than was assumed.
  CHECK(ratio(Schedule::one_f_one_b) >= Approx(1));
  CHECK(ratio(Schedule::one_f_one_b) < 1.02);
  paces[dice.below(stages)] = {40, 80};
  CHECK(ratio(Schedule::one_f_one_b) == Approx(1));
}

TEST_CASE("the extrapolated step of random chunks is within 2% of the full recurrence") {
  const auto seed = GENERATE(range(0, 120));
  Dice dice(seed);
  const auto schedule =
      std::array{Schedule::gpipe, Schedule::interleaved, Schedule::zero_bubble}[seed % 3];
  const int64_t stages = 2 + dice.below(5);
  const Pipeline pipeline{schedule, stages, stages * (1 + dice.below(10)), 1 + dice.below(3)};
  std::vector<StagePace> paces(stages * pipeline.chunks);
  for (StagePace& pace : paces) pace = random_pace(dice);
  CAPTURE(name_of(schedule), stages, pipeline.micro_batches, pipeline.chunks);
  CHECK(time_of(paces, pipeline).step == Approx(full_recurrence(paces, pipeline)).epsilon(0.02));
}

StageTime random_stage(Dice& dice, int64_t chunks) {
  const auto upto = [&](int64_t most) { return static_cast<double>(dice.below(most)); };
  StageTime stage;
  for (int32_t chunk = 0; chunk < chunks; ++chunk) {
    stage.chunks.push_back({chunk, {upto(200)}});
    const StagePace pace = random_pace(dice);
    RoutineTimes& routines = stage.routines.emplace_back();
    for (const Phase phase : every<Phase>()) {
      const double seconds = pace.of(phase) + upto(3);
      routines[phase] = {.seconds = seconds, .sends_at = seconds + upto(4) - (chunks > 1 ? 0 : 3)};
    }
  }
  return stage;
}

TEST_CASE("the stages inside a run of equal ones are a mere delay, to within 0.5%") {
  const auto seed = GENERATE(range(0, 600));
  Dice dice(seed);
  const auto schedule = std::array{Schedule::gpipe, Schedule::one_f_one_b, Schedule::interleaved,
                                   Schedule::zero_bubble}[seed % 4];
  const int64_t chunks = schedule == Schedule::one_f_one_b ? 1 : 1 + dice.below(3);
  std::vector<StageTime> kinds;
  std::vector<int32_t> codes;
  for (int32_t run = 0, runs = 1 + dice.below(4); run < runs; ++run) {
    kinds.push_back(random_stage(dice, chunks));
    codes.insert(codes.end(), 1 + dice.below(8), run);
  }
  std::vector<const StageTime*> stages(codes.size());
  std::ranges::transform(codes, stages.begin(), [&](int32_t code) { return &kinds[code]; });
  const int64_t pp = std::ssize(stages);
  const Pipeline pipeline{schedule, pp,
                          chunks > 1 ? pp * (1 + dice.below(5)) : 1 + dice.below(5 * pp), chunks};
  CAPTURE(name_of(schedule), pp, pipeline.micro_batches, chunks);
  CHECK(step_seconds(stages, ScheduleGraphs().of(pipeline, run_ends(codes))) ==
        Approx(step_seconds(stages, ScheduleGraphs().of(pipeline))).epsilon(0.005));
}

}  // namespace
}  // namespace meshwright
