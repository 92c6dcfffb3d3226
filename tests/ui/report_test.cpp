#include <algorithm>
#include <functional>
#include <set>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "tests/planner/fixtures.h"
#include "ui/report/coloring.h"
#include "ui/report/floor_plan.h"
#include "ui/report/lane_search.h"
#include "ui/report/scaling.h"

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

TEST_CASE("the trees say what each op of a layer saves, and what it takes") {
  const Picture picture = picture_of(parse_plan(
      "model: llama3-8b\ncluster: {gpu: h100}\nworkload: {seq_len: 8192, global_batch: 8}\n"
      "layout: {dp: 8, zero: 3}"));
  const auto size = [](const CostNode& root, const CostPath& path) {
    const CostNode* node = node_at(root, path);
    REQUIRE(node != nullptr);
    return node->value;
  };
  // 32 layers keep 14,336 features of each token in bf16. The moments are two in fp32, over 8
  // ranks.
  CHECK(size(picture.trees.memory, {"activations", "layers", "swiglu"}) ==
        Catch::Approx(32.0 * 8192 * 14336 * 2));
  CHECK(size(picture.trees.memory, {"optimizer", "the head"}) ==
        Catch::Approx(128256.0 * 4096).epsilon(1e-3));
  const StepTime& time = picture.explanation.value().cost.time;
  CHECK(size(picture.trees.time, {"compute", "layers", "attention"}) ==
        Catch::Approx(time.kernels[KernelKind::attention]).epsilon(0.01));
  CHECK(node_at(picture.trees.time, CostPath{"pipeline bubble"}) == nullptr);
}

TEST_CASE("a pipeline's tree has the weights of each part that is on the GPU") {
  // The peak is the VAE's without tiles, and the transformer's with them.
  for (const char* layout : {"{vae_tiling: false}", "{vae_tiling: true}", "{offload_idle: true}"}) {
    CAPTURE(layout);
    const Picture picture = picture_of(parse_plan(
        std::string("model: wan2.2-a14b\ncluster: {gpu: h200, gpus: 1}\nworkload: {kind: denoise, "
                    "video: {frames: 81, height: 720, width: 1280}, global_batch: 1}\nlayout: ") +
        layout));
    int64_t found = 0;
    for (const PartCost& part : picture.explanation.value().parts) {
      const CostNode* node =
          node_at(picture.trees.memory, CostPath{"weights", std::string(part.name)});
      found += node != nullptr ? 1 : 0;
      if (node != nullptr) CHECK(node->value == Catch::Approx(part.weights).epsilon(0.01));
    }
    CHECK(found == (picture.layout.offload_idle ? 1 : 4));
  }
}

TEST_CASE("a price of 0 is none") {
  const Scaling scaling = scaling_of(picture_of(
      parse_plan("model: llama3-8b\ncluster: {gpu: h100, gpus: [8], price: 0}\nlayout: {dp: 8}\n"
                 "workload: {seq_len: 4096, global_batch: 16, tokens: 1e10}")));
  CHECK(scaling.curves.at(1).y_title == "GPU-hours");
  CHECK(scaling.rows.at(1).at(3) == "100.0%");
}

TEST_CASE("a search of the timeline finds an op in every layer, and a span adds up its part") {
  const Picture picture = two_nodes();
  const Timeline timeline = timeline_of(picture);
  const StageTimeline& stage = timeline.stages.front();
  const std::vector<Lane> found = matching(stream_lanes(stage), "SwiGLU_grad");
  const auto between = [&](double from, double to) {
    return totals_between(found, stream_legend(stage), from, to);
  };
  // 16 layers and 4 micro-batches.
  CHECK(between(0, timeline.seconds).bars == 64);
  const Bar& first = found.front().bars.front();
  CHECK(between(0, (first.begin + first.end) / 2).seconds ==
        Catch::Approx((first.end - first.begin) / 2));
  CHECK(std::ranges::count(block_lane(stage).bars, "layer 16", &Bar::label) == 8);
}

TEST_CASE("in a long step a search finds the pipeline's transfers, and no pass that is not drawn") {
  const Picture picture =
      picture_of(parse_plan("model: llama3-70b\ncluster: {gpu: h100, nodes: 4, network: 200Gb/s}\n"
                            "workload: {seq_len: 4096, global_batch: 4096}\n"
                            "layout: {tp: 8, pp: 2, dp: 2, zero: 1, micro_batch_size: 1}"));
  const Timeline timeline = timeline_of(picture);
  const std::vector<Lane> lanes = stream_lanes(timeline.stages.back());
  const auto count = [&](const std::string& words) {
    size_t bars = 0;
    for (const Lane& lane : matching(lanes, words)) bars += lane.bars.size();
    return bars;
  };
  REQUIRE(timeline.detailed_micro_batches < 100);
  CHECK(count("receive") > 0);
  CHECK(count("the same ops") == 0);
}

TEST_CASE("scaling names the wiring where that may rule a size out") {
  const Scaling scaling = scaling_of(picture_of(
      parse_plan("model: llama3-8b\ncluster: {gpu: h100, gpus: [8]}\nlayout: {dp: 8, zero: 3}\n"
                 "workload: {seq_len: 4096, global_batch: 64}\nwiring: {grad_divisor: 7}")));
  CHECK(scaling.note.starts_with("No layout that suits the plan's wiring"));
}

TEST_CASE("scaling has the days and the cost on each size that can run the job") {
  const Scaling scaling =
      scaling_of(picture_of(parse_plan("model: llama3-8b\ncluster: {gpu: h100, gpus: 4, price: 2}\n"
                                       "workload: {seq_len: 4096, global_batch: 16, tokens: "
                                       "1e10}\nlayout: {dp: 4, zero: 3}\nframework: torchtitan")));
  const Curve& days = scaling.curves.at(0);
  CHECK(days.x.back() == 16);
  CHECK(days.x.at(scaling.own.value()) == 4);
  CHECK(std::ranges::is_sorted(days.y, std::greater()));
  CHECK(scaling.curves.at(1).y.back() == Catch::Approx(days.y.back() * 24 * 16 * 2));
}

TEST_CASE("each size of the scaling is the cluster that a plan of that size has") {
  const auto scaling_on = [](const std::string& size) {
    return scaling_of(picture_of(parse_plan(
                          "model: llama3-8b\nworkload: {seq_len: 4096, global_batch: 16}\n"
                          "layout: {zero: 3, recompute: full}\ncluster: {gpu: h100, " +
                          size + "}")))
        .curves.at(0);
  };
  const Curve listed = scaling_on("gpus: [4, 8, 16]");
  const Curve grown = scaling_on("gpus: 4");
  const Curve in_small_nodes = scaling_on("gpus: 4, gpus_per_node: 4");
  CHECK(std::ranges::equal(std::span(grown.y).last(3), listed.y));
  CHECK(in_small_nodes.y.back() > grown.y.back());
}

TEST_CASE("more requests at once are served at a higher rate, and each more slowly") {
  const Scaling scaling = scaling_of(picture_of(parse_plan(
      "model: llama3-8b\ncluster: {gpu: h100, gpus: 2}\nlayout: {tp: 2}\nframework: vllm\n"
      "workload: {kind: generate, seq_len: 1024, output_len: 256, global_batch: 24}")));
  const Curve& curve = scaling.curves.at(0);
  REQUIRE(curve.x.size() > 6);
  CHECK(std::ranges::is_sorted(curve.x));
  CHECK(std::ranges::is_sorted(curve.y));
  CHECK(scaling.rows.at(scaling.own.value() + 1).front() == "24");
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
