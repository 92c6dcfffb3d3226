#include "ui/gui/state/session.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <nlohmann/json.hpp>

#include "planner/base/encoding.h"
#include "planner/base/files.h"
#include "planner/base/presets.h"
#include "planner/plan/resolve.h"
#include "tests/in_folder.h"
#include "tests/planner/fixtures.h"
#include "ui/gui/state/edits.h"
#include "ui/gui/state/saved_run.h"

namespace meshwright::gui {
namespace {

std::string open_job() {
  return "# A job.\nmodel: llama3-8b\ncluster: {gpu: h100}  # one node\n"
         "workload: {seq_len: 4096, global_batch: 16}\n";
}
std::string complete_job() { return open_job() + "layout: {pp: 2, dp: 2, tp: 2, zero: 1}\n"; }

struct Explored : InFolder {
  Session session{
      [] { return Simulator([](const Program&, const Job&) { return Simulation{{.ranks = 8}}; }); },
      [] {}};
  Evaluation& shown = session.shown();

  void settle() {
    for (session.poll(); session.busy(); session.poll()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  void open(const std::string& text) {
    session.open_text(text);
    settle();
  }
  void edit(const Changes& changes) {
    session.edit(changes);
    settle();
  }
  void type_degree(Axis axis, int64_t degree) {
    session.type("degree", [&](const Keys& keys, const Layout& layout) {
      return degree == layout.degrees[axis] ? Changes{}
                                            : change_degree(keys, layout, axis, degree, 8);
    });
    settle();
  }
  double step() { return shown.picture()->explanation.value().cost.time.step; }
};

TEST_CASE("an edit rewrites its own key and no other") {
  CHECK(
      with_changes(complete_job() + "\n# Last.\nexpect: {min_mfu: 0.1}\n", {{"layout.tp", "4"}}) ==
      open_job() + "layout: {pp: 2, dp: 2, tp: 4, zero: 1}\n\n# Last.\nexpect: {min_mfu: 0.1}\n");
  const std::string wired =
      with_changes(open_job(), {{"wiring.data_rank", "rank % 2 # no: [comment"}});
  CHECK(keys_of(wired).at("wiring.data_rank") == "rank % 2 # no: [comment");
  CHECK(with_changes(wired, {{"wiring.data_rank", ""}}) == open_job());
}

TEST_CASE("an edit keeps every comment, and the form of the other lines") {
  const Changes changes{{"layout.tp", "4"}, {"layout.order", ""}, {"layout.zero", "1"}};
  CHECK(with_changes("layout:  # Ours.\n"
                     "    # NVLink.\n"
                     "    tp: 2   # Not 8.\n"
                     "    order:\n"
                     "    - 'a # b'  # Outermost.\n"
                     "    pp: '2'\n"
                     "...\n",
                     changes) ==
        "layout:  # Ours.\n"
        "    # NVLink.\n"
        "    tp: 4   # Not 8.\n"
        "    # Outermost.\n"
        "    pp: '2'\n"
        "    zero: 1\n"
        "...\n");
  CHECK(with_changes("layout: {tp: 2}  # It's ours.\r\nmodel: a", changes) ==
        "layout: {tp: 4, zero: 1}  # It's ours.\r\nmodel: a\r\n");
  CHECK(with_changes("layout: &a {tp: 2}  # Tied.\nmeasured: [{layout: *a}]\n", changes) ==
        "layout: {tp: 4, zero: 1}  # Tied.\nmeasured: [{layout: {tp: 2}}]\n");
}

TEST_CASE("an alias is written out, and the rest keeps its form") {
  const std::string rest = "workload:\n  seq_len: 8  # short\n";
  CHECK(with_changes(rest + "layout:\n  tp: &t 2\n  pp: *t\n", {{"layout.tp", "4"}}) ==
        rest + "layout:\n  tp: 4\n  pp: 2\n");
}

TEST_CASE("an edit reaches neither through an alias nor past a merge") {
  const Keys keys = keys_of(with_changes(
      "layout: &usual {<<: {tp: 2, pp: 2}, dp: 2}\nmeasured: [{layout: *usual, step_time: 1s}]\n",
      {{"layout.tp", "4"}, {"layout.pp", ""}}));
  CHECK(keys.at("layout") == "{dp: 2, tp: 4}");
  CHECK(keys.at("measured") == "[{layout: {dp: 2, tp: 2, pp: 2}, step_time: 1s}]");
  CHECK(keys_of(with_changes(R"({"model": "a", "layout": {"tp": 2}})", {{"layout.tp", "4"}})) ==
        Keys{{"model", "a"}, {"layout", "{tp: 4}"}, {"layout.tp", "4"}});
}

TEST_CASE_METHOD(Explored, "a degree changes, and the keys that depend on it follow") {
  open(open_job() +
       "layout: {pp: 2, dp: 2, tp: 2, order: [dp, pp, tp], stage_layers: [15, 17], "
       "num_micro_batches: 8}\n");
  edit(change_degree(shown.keys(), shown.layout(), Axis::pp, 1, 8));
  edit(change_degree(shown.keys(), shown.layout(), Axis::ulysses, 2, 8));
  CHECK(shown.layout().degrees == Degrees{{1, 1, 2, 1, 1, 2, 2}});
  CHECK(shown.layout().zero == 0);
  edit(move_axis(shown.layout(), Axis::dp_shard, Axis::tp));
  CHECK(used_axes(shown.layout()) == std::vector{Axis::ulysses, Axis::tp, Axis::dp_shard});
  CHECK(shown.picture()->explanation);
  CHECK(next_degree(4, 24, 1) == 6);
  CHECK(next_degree(1, 24, -1) == 1);
}

TEST_CASE_METHOD(Explored, "a layout that cannot work stays in view, with its reasons") {
  open(complete_job());
  edit({{"layout.tp", "3"}});
  CHECK(shown.picture()->mesh.world_size() == 12);
  CHECK_FALSE(shown.picture()->explanation);
  CHECK(std::ranges::count(shown.problems(), "mesh.world_size", &Diagnostic::rule) == 1);
  CHECK(shown.problems().front().line == 5);

  const auto before = shown.picture();
  edit({{"wiring.data_rank", "rank //"}});
  CHECK_FALSE(shown.is_current());
  CHECK(shown.picture() == before);
  CHECK(shown.problems().front().key == "wiring.data_rank");
}

TEST_CASE_METHOD(Explored, "wiring is held against the layout that it was typed for") {
  open(open_job());
  const Layout before = shown.layout();
  edit({{"wiring.data_rank", "rank + 1"}});
  CHECK(shown.layout().degrees == before.degrees);
  CHECK(std::ranges::count(shown.problems(), "wiring.data_rank", &Diagnostic::key) > 0);
}

TEST_CASE_METHOD(Explored, "the letters of one word are undone together") {
  open(complete_job());
  const double before = step();
  for (const char* typed : {"3", "32"}) {
    session.type("batch", [&](auto&&...) { return Changes{{"workload.global_batch", typed}}; });
    settle();
  }
  const double after = step();
  CHECK(after > before);
  session.history().undo();
  settle();
  CHECK(step() == before);
  CHECK_FALSE(session.has_unsaved_edits());
  session.history().redo();
  settle();
  CHECK(step() == after);
}

TEST_CASE_METHOD(Explored, "an open layout follows the search until it is touched") {
  open(open_job() + "layout: {pp: 1, tp: 4, sp: 1}\n");
  const std::vector<Candidate> rows = session.candidates().rows;
  REQUIRE(rows.size() > 1);
  CHECK(session.shown_candidate() == 0U);
  CHECK(step() == rows.front().cost.time.step);
  CHECK_FALSE(session.has_unsaved_edits());
  CHECK(arrange(rows, "tp 4, pp 1", Column::step, true).front() == rows.size() - 1);
  CHECK(arrange(rows, "tp4", Column::step, false).size() == rows.size());
  CHECK(arrange(rows, "-tp 4", Column::step, false).empty());
  CHECK(arrange(rows, "tp 40", Column::step, false).empty());

  session.select(rows.back().layout);
  settle();
  CHECK(step() == rows.back().cost.time.step);
  CHECK(session.candidates().rows.size() == rows.size());
  session.history().undo();
  edit({{"cluster.nodes", "2"}});
  CHECK(shown.layout().world_size() == 16);
  CHECK(shown.layout().tp() == 4);
}

TEST_CASE_METHOD(Explored, "what is typed on the way to a value leaves no trace") {
  const std::string job = open_job() + "layout: {pp: 2, dp: 2, tp: 2, zero: 1, schedule: gpipe}\n";
  open(job);
  for (const int64_t degree : {1, 4}) type_degree(Axis::pp, degree);
  CHECK(shown.layout().pp() == 4);
  CHECK(shown.layout().schedule == Schedule::gpipe);
  type_degree(Axis::pp, 2);
  CHECK(session.text() == job);
  CHECK_FALSE(session.history().can_undo());
}

TEST_CASE_METHOD(Explored, "what is saved stays on screen, and opens again") {
  open(open_job() + "layout: {tp: 4}\n");
  const std::string file = path("plan.yaml");
  session.save(file);
  const std::string saved = read_file(file);
  session.keep({});
  settle();
  CHECK(session.text() == saved);
  edit({{"cluster.nodes", "2x"}});
  CHECK_THROWS_AS(session.save(file), Failure);
  CHECK(read_file(file) == saved);
}

TEST_CASE_METHOD(Explored, "a cancelled search gives nothing, and can be started again") {
  session.open_text(complete_job());
  session.poll();
  session.cancel_search();
  settle();
  CHECK(session.candidates().rows.empty());
  session.restart_search();
  settle();
  CHECK_FALSE(session.candidates().rows.empty());
}

TEST_CASE("only the newest background work is seen, and the one before is told to stop") {
  Background<int> background([] {});
  std::promise<void> began;
  background.start([&](const std::stop_token& stop) {
    began.set_value();
    while (!stop.stop_requested()) std::this_thread::yield();
    return 1;
  });
  began.get_future().wait();
  background.start([](const std::stop_token&) { return 2; });
  std::optional<Outcome<int>> outcome;
  while (!(outcome = background.take())) std::this_thread::yield();
  CHECK(outcome.value().value == 2);
  CHECK_FALSE(background.busy());
}

TEST_CASE_METHOD(Explored, "the numeric check's verdict lasts until the next edit") {
  open(complete_job());
  shown.numeric().start(shown.last_sound_plan());
  settle();
  CHECK(shown.numeric().verdict().find("8 ranks") != std::string::npos);
  edit({{"layout.zero", "2"}});
  CHECK(shown.numeric().verdict().empty());
}

TEST_CASE_METHOD(Explored, "a plan that is saved elsewhere still finds its files") {
  write_file(path("a/config.json"),
             R"({"model_type": "llama", "num_hidden_layers": 4, "hidden_size": 512,
                 "num_attention_heads": 8, "intermediate_size": 1024, "vocab_size": 1000})");
  write_file(path("a/plan.yaml"), with_changes(complete_job(), {{"model", "config.json"}}));
  session.open(path("a/plan.yaml"));
  edit({{"layout.zero", "2"}});
  session.save(path("b/plan.json"));
  CHECK_FALSE(session.has_unsaved_edits());
  const auto saved = nlohmann::json::parse(read_file(path("b/plan.json")));
  CHECK(saved["model"] == "../a/config.json");
  CHECK(resolve_job(parse_plan(saved.dump(), path("b"))).layout == shown.layout());
}

TEST_CASE_METHOD(Explored, "a file that cannot be read or written changes nothing") {
  open(complete_job());
  edit({{"layout.zero", "2"}});
  write_file(path("bad.yaml"), "layout: {tpp: 2}");
  CHECK(rules_of(failure_of([&] { session.open(path("bad.yaml")); })) ==
        Strings{"input.unknown_key"});
  CHECK(rules_of(failure_of([&] { session.save(path("bad.yaml/plan.yaml")); })) ==
        Strings{"input.file"});
  settle();
  CHECK(session.has_unsaved_edits());
  CHECK(shown.layout().zero == 2);
}

TEST_CASE_METHOD(Explored, "a file that another program has changed is not taken for one's own") {
  write_file(path("plan.yaml"), complete_job());
  write_file(path("copy.yaml"), complete_job());
  session.open(path("plan.yaml"));
  edit({{"layout.zero", "2"}});
  CHECK_FALSE(session.would_overwrite(path("plan.yaml")));
  CHECK_FALSE(session.would_overwrite(path("new.yaml")));
  CHECK(session.would_overwrite(path("copy.yaml")));
  write_file(path("plan.yaml"), complete_job() + "# From an editor.\n");
  CHECK(session.would_overwrite(path("plan.yaml")));
  session.save(path("plan.yaml"));
  CHECK_FALSE(session.would_overwrite(path("plan.yaml")));
}

TEST_CASE_METHOD(Explored, "a layout is not written over another program's change to the script") {
  const std::string script =
      "torchrun --nproc_per_node 8 pretrain_gpt.py --num-layers 4 --hidden-size 512 --bf16 "
      "--num-attention-heads 8 --vocab-size 1024 --seq-length 512 --max-position-embeddings 512 "
      "--micro-batch-size 1 --global-batch-size 32\n";
  write_file(path("run.sh"), script);
  CHECK(rules_of(session.open(path("run.sh"))) == Strings{"input.missing_key"});
  settle();
  CHECK(session.rewrite().diff.empty());
  session.edit({{"layout.micro_batch_size", "4"}});
  write_file(path("run.sh"), script + "echo done\n");
  CHECK_THROWS_AS(session.save_into_job(session.rewrite()), Failure);
  CHECK(read_file(path("run.sh")) == script + "echo done\n");

  write_file(path("run.sh"), script);
  session.save_into_job(session.rewrite());
  CHECK(read_file(path("run.sh")).find("--micro-batch-size 4 ") != std::string::npos);
  CHECK(session.rewrite().diff.empty());
  CHECK(!session.has_unsaved_edits());

  session.edit({{"layout.micro_batch_size", "2"}, {"cluster.gpu", "h200"}, {"cluster.price", "2"}});
  CHECK(session.unwritten_keys() == Strings{"cluster.gpu", "cluster.price"});
  session.save_into_job(session.rewrite());
  CHECK(session.has_unsaved_edits());
}

TEST_CASE_METHOD(Explored, "only a report of check or hang with ranks opens as findings") {
  const auto refusal = [&](const std::string& report) {
    write_file(path("report.json"), report);
    return failure_of([&] { session.open(path("report.json")); }).front().message;
  };
  CHECK(refusal(R"({"layout": {"dp": 2}, "diagnostics": [], "mfu": 0.4})") ==
        "this is no report of `check` or `hang`");
  CHECK(refusal(R"({"skipped": [], "diagnostics": [{"message": "32 heads do not split"}]})") ==
        "this report has no ranks to draw, since 32 heads do not split");
  CHECK(refusal(R"({"ok": true, "layout": {"dp": 2,}, "skipped": [], "diagnostics": []})") ==
        "this saved report is not valid JSON");
}

TEST_CASE_METHOD(Explored, "a model's folder and its config.json open with a cost") {
  write_file(path("model/config.json"),
             R"({"model_type": "llama", "num_hidden_layers": 4, "hidden_size": 512,
                 "num_attention_heads": 8, "intermediate_size": 1024, "vocab_size": 1024})");
  for (const char* name : {"model", "model/config.json"}) {
    CHECK(rules_of(session.open(path(name))) == Strings{"input.missing_key"});
    settle();
    CHECK(shown.picture()->explanation.has_value());
    CHECK(session.job_file().empty());
  }
}

TEST_CASE_METHOD(Explored, "every example opens with a cost") {
  for (const Preset& example : example_presets()) {
    CAPTURE(example.name);
    open(std::string(example.text));
    CHECK(shown.picture()->explanation.has_value());
  }
}

TEST_CASE_METHOD(Explored, "a remedy shrinks its item by what it says") {
  open(complete_job());
  const auto before = shown.picture();
  const report::CostPath item{"activations", "layers"};
  const auto alternatives = alternatives_of(*before, {});
  const auto remedies = remedies_for(alternatives, before->trees, &report::CostTrees::memory, item);
  REQUIRE(remedies.size() > 3);
  const auto full = std::ranges::find(remedies, "recompute: full",
                                      [](const Remedy& each) { return each.alternative->change; });
  REQUIRE(full != remedies.end());
  session.replace_text(full->alternative->text);
  settle();
  CHECK(shown.layout().recompute == Recompute::full);
  CHECK(node_at(before->trees.memory, item)->value -
            node_at(shown.picture()->trees.memory, item)->value ==
        full->saved);
  CHECK(full->saved > 0.8 * node_at(before->trees.memory, item)->value);
}

TEST_CASE("an item that another tree does not name is not thereby saved") {
  const auto trees = [](const char* item, double seconds) {
    const report::CostNode compute{{"compute", seconds}, {{{item, seconds / 2}}}};
    return report::CostTrees{{{"step", seconds}, {compute}}};
  };
  const std::vector<Alternative> alternatives{{.change = "slower", .trees = trees("GEMMs", 12)},
                                              {.change = "faster", .trees = trees("GEMMs", 9)}};
  const auto remedies = remedies_for(alternatives, trees("layers", 10), &report::CostTrees::time,
                                     {"compute", "layers"});
  REQUIRE(remedies.size() == 1);
  CHECK(remedies.front().saved == 1);
}

TEST_CASE_METHOD(Explored, "a script opens as a new plan, which replaces nothing but a plan") {
  const std::string script = "NGPU=8 CONFIG_FILE=8b.toml ./run_train.sh\n";
  write_file(path("run.sh"), script);
  write_file(path("other.sh"), script);
  write_file(path("8b.toml"),
             "[model]\nname = 'llama3'\nflavor = '8B'\n[training]\nseq_len = 2048\n"
             "local_batch_size = 1\n[parallelism]\ntensor_parallel_degree = 2\n");
  session.open(path("run.sh"), script, {.set = {"cluster.gpu=h100"}});
  settle();
  CHECK(shown.layout().tp() == 2);
  CHECK(session.file().empty());
  for (const char* name : {"run.sh", "other.sh", "8b.toml"}) {
    CHECK(rules_of(failure_of([&] { session.save(path(name)); })) == Strings{"input.overwrite"});
  }
  CHECK(read_file(path("run.sh")) == script);
  session.save(path("plan.yaml"));
  CHECK(resolve_job(parse_plan(read_file(path("plan.yaml")))).layout == shown.layout());
}

TEST_CASE_METHOD(Explored, "a plan keeps its comments and its encoding when keys are set") {
  const std::string utf16 = "\xFF\xFE";
  const std::string bytes = encode_like("# Für München\nlayout: {dp: 2}\n", utf16);
  write_file(path("plan.yaml"), bytes);
  session.open(path("plan.yaml"), bytes, {.set = {"layout.dp=4"}});
  CHECK(session.has_unsaved_edits());
  session.save(session.file());
  CHECK(read_file(path("plan.yaml")).starts_with(utf16 + '#' + '\0'));
  CHECK(read_text(path("plan.yaml")) == "# Für München\nlayout: {dp: 4}\n");
}

TEST_CASE_METHOD(InFolder, "a saved run is read with its prediction") {
  write_file(path("run.json"), R"({"format": "meshwright-run", "version": 1, "twin": false,
    "layout": {"tp": 2}, "device_name": "H100", "step_time_s": 2.5, "memory_bytes": null,
    "predicted": {"step_time_s": 2}})");
  const SavedRun run = read_saved_runs(path("run.json")).at(0);
  CHECK(run.title == "run.json: tp 2 on H100");
  CHECK(run.figures.front().measured == 2.5);
  CHECK(run.figures.front().predicted == 2);
  CHECK_FALSE(run.figures.back().measured);
  write_file(path("other.json"), "[1]");
  CHECK(rules_of(failure_of([&] { read_saved_runs(path("other.json")); })) ==
        Strings{"input.file"});
}

}  // namespace
}  // namespace meshwright::gui
