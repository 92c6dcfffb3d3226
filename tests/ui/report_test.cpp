#include <algorithm>
#include <set>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "tests/planner/fixtures.h"
#include "ui/report/coloring.h"
#include "ui/report/floor_plan.h"
#include "ui/report/lanes.h"

namespace meshwright::report {
namespace {

Picture two_nodes() {
  return picture_of(
      parse_plan("model: llama3-8b\ncluster: {gpu: h100, nodes: 2}\n"
                 "workload: {seq_len: 4096, global_batch: 8}\n"
                 "layout: {pp: 2, dp: 2, tp: 4, zero: 1, virtual_stages: 2}"));
}

double seconds_in(const Lane& lane) {
  double sum = 0;
  for (const Bar& bar : lane.bars) sum += bar.end - bar.begin;
  return sum;
}

TEST_CASE("every GPU has a place of its own on the floor") {
  for (const char* keys : {"gpu: h100, gpus: 3", "gpu: h100, gpus: 100, nodes_per_switch: 5",
                           "gpu: gb200, nodes: 36, gpus_per_node: 4, nvlink_domain: 72"}) {
    const Cluster cluster = cluster_from(keys);
    const FloorPlan floor = floor_plan_of(cluster, 2, 1000);
    REQUIRE(std::ssize(floor.gpus) == cluster.gpus);
    for (Rank rank = 0; rank < cluster.gpus; ++rank) {
      const Box& box = floor.gpus[rank];
      CHECK(gpu_at(floor.gpus, box.x + box.width / 2, box.y + box.height / 2) == rank);
      const Box& tile = floor.tiles[rank];
      CHECK(gpu_at(floor.tiles, tile.x + tile.width / 2, tile.y + tile.height / 2) == rank);
      CHECK(box.x + box.width <= floor.whole.width);
      CHECK(box.y + box.height <= floor.whole.height);
    }
    CHECK_FALSE(gpu_at(floor.gpus, -1, -1));
  }
}

TEST_CASE("the floor's caption counts only the GPUs that the cluster has") {
  const auto caption = [](const Picture& picture) {
    return describe_floor(picture, floor_plan_of(picture.cluster, 2, 1000));
  };
  CHECK(caption(two_nodes()) == "2 nodes of 8 GPUs on one non-blocking fabric");
  CHECK(caption(picture_of(parse_plan("cluster: {gpu: h100, nodes: 1}\nlayout: {dp: 3, tp: 8}")))
            .starts_with("8 GPUs for 24 ranks"));
}

TEST_CASE("a rank shows its layers, its peers and the links to them") {
  const Picture picture = two_nodes();
  const auto facts = facts_of(picture, 13);
  CHECK(std::ranges::count(facts, decltype(facts)::value_type("layers", "8–15, 24–31")) == 1);
  CHECK(std::ranges::count(facts, decltype(facts)::value_type("data shard", "1 of 2")) == 1);
  CHECK(links_of(picture, Group::pp, 13).at(0).from == 5);
  CHECK(links_of(picture, Group::pp, 13).at(0).medium == Medium::network);
  CHECK(farthest_medium(picture, Group::tp) == Medium::nvlink);

  CHECK(peer_groups(picture, {Coloring::stage}).size() == 3);
  CHECK(peer_groups(picture, {Coloring::members, Group::tp}).at(0).group == Group::tp);

  const std::vector<Rgb> colors = paint_of(picture, {Coloring::members, Group::tp}, 16).ranks;
  CHECK(std::set(colors.begin(), colors.end()).size() == 4);
  CHECK(std::set(colors.begin(), colors.begin() + 4).size() == 1);
}

TEST_CASE("what is drawn adds up to what is predicted") {
  const Picture picture = two_nodes();
  const Cost& cost = picture.explanation.value().cost;
  double time = 0;
  double memory = 0;
  for (const Slice& slice : slices_of(cost.time)) time += slice.value;
  for (const Slice& slice : slices_of(cost.memory)) memory += slice.value;
  CHECK(time == Catch::Approx(cost.time.step));
  CHECK(memory == Catch::Approx(cost.memory.reserved));

  const Timeline timeline = timeline_of({recipe_of(picture.plan), picture.layout}, picture.cluster);
  const std::vector<Lane> lanes = stream_lanes(timeline.stages[cost.time.stage]);
  CHECK(seconds_in(lanes[0]) == Catch::Approx(cost.time.compute).epsilon(0.01));
  CHECK(seconds_in(lanes[1]) ==
        Catch::Approx(cost.time.step - cost.time.compute - cost.time.bubble));

  const std::vector<Run> runs = runs_of(lanes[0], 0, timeline.seconds, timeline.seconds / 100);
  double merged = 0;
  for (const Run& run : runs) merged += run.busy;
  CHECK(runs.size() <= 200);
  CHECK(merged == Catch::Approx(seconds_in(lanes[0])));

  double peak = 0;
  for (const MemoryPoint& point :
       peaks_of(timeline.stages[cost.memory.stage].memory, 0, timeline.seconds, 7)) {
    peak = std::max(peak, total(point.by_use));
  }
  CHECK(peak == Catch::Approx(cost.memory.allocated));
}

}  // namespace
}  // namespace meshwright::report
