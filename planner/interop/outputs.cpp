#include "planner/interop/outputs.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include <boost/crc.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/base/document.h"
#include "planner/base/enum_table.h"
#include "planner/base/files.h"
#include "planner/base/json_text.h"
#include "planner/interop/open_plan.h"
#include "planner/interop/recognize.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

constexpr auto kKindNames =
    names("a plan", "a page of Meshwright's", "a trace of Meshwright's", "a report of `run`",
          "a profile", "an export that is as it was written", "a script or config of that kind",
          "part of an earlier `--save`", "a PNG image", "a log of frames");

constexpr auto kSavedFiles =
    names("config.json", "model.safetensors", "diffusion_pytorch_model.safetensors",
          "grads.safetensors", "batch.safetensors");
/// `--save` writes none of these, but its files would hide the weights that they stand for.
constexpr auto kCheckpointIndexes = names("model_index.json", "model.safetensors.index.json",
                                          "diffusion_pytorch_model.safetensors.index.json");

constexpr auto kWeightEndings = names(".safetensors", ".bin", ".pt", ".pth");

constexpr std::string_view kExportMark = "# Written by `meshwright export`; checksum ";

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  if (fs::exists(one, absent)) {
    return fs::is_regular_file(one, absent) && fs::equivalent(one, other, absent);
  }
  return !other.empty() && fs::weakly_canonical(fs::absolute(one), absent) ==
                               fs::weakly_canonical(fs::absolute(other), absent);
}

/// A model is its folder, though only its config is opened.
bool is_weights_of(const fs::path& file, const fs::path& config) {
  std::error_code absent;
  const fs::path folder = fs::canonical(file, absent).parent_path();
  return !absent && std::ranges::count(kWeightEndings, file.extension().string()) > 0 &&
         (is_same_file(folder / "config.json", config) ||
          is_same_file(file.parent_path() / "config.json", config));
}

/// A user's config may well have `model`, so every key must be a plan's.
bool holds_plan(const std::string& text, const fs::path& path) {
  constexpr auto kSections = names("version", "framework", "model", "cluster", "workload", "layout",
                                   "runtime", "wiring", "expect", "measured");
  for (const auto& entry : parse_document(text)) {
    if (std::ranges::count(kSections, entry.first.Scalar()) == 0) return false;
  }
  const YAML::Node document = parse_document(text);
  return (document["layout"] || document["workload"] || document["version"]) &&
         kind_of_input(text, path) == FileKind::plan;
}

/// In the same language, and for the same framework.
bool holds_job_like(const std::string& text, const fs::path& path, const fs::path& original) {
  if (kind_of_input(text, path) != FileKind::job || !fs::is_regular_file(original)) return false;
  const auto one = interop::recognize(text, path, {});
  const auto other = interop::recognize(read_text(original), original, {});
  return one.language == other.language && one.dialect == other.dialect;
}

/// JSON has no comments. But an export has one form, and no setting that a plan does not say.
bool holds_export(const std::string& text, const fs::path& path) {
  if (const size_t mark = text.rfind(kExportMark); mark != std::string::npos) {
    return with_export_mark(text.substr(0, mark)) == text;
  }
  const auto json = parse_json<nlohmann::ordered_json>(text, /*allow_exceptions=*/false);
  return json.is_object() && json.dump(2) + "\n" == text &&
         import_plan(text, path.string()).unused.empty();
}

bool has_json_format(const fs::path& path, std::string_view format) {
  if (!head_of_file(path).starts_with('{')) return false;
  // The parser goes through all that is kept at the end of each object, so keep next to nothing.
  const auto format_only = [](int depth, auto event, const auto& parsed) {
    return depth == 0 ||
           (depth == 1 && (event == nlohmann::json::parse_event_t::value || parsed == "format"));
  };
  const auto json =
      nlohmann::json::parse(head_of_file(path, limits::kLogBytes), format_only, false);
  return json.contains("format") && json["format"] == format;
}

bool holds_saved_tensors(const fs::path& path) {
  return head_of_file(path).find(fmt::format(R"("producer":"{}")", kTensorProducer)) !=
         std::string::npos;
}

/// Told by content alone. What cannot be read is of no kind.
bool is_of_kind(const fs::path& path, const OutputPath& output) try {
  const std::string head = head_of_file(path, limits::kFileBytes);
  const bool is_whole = std::cmp_less_equal(fs::file_size(path), limits::kFileBytes);
  const auto has = [&](std::string_view part) { return head.find(part) != std::string::npos; };
  switch (output.kind) {
    case OutputKind::plan: return is_whole && holds_plan(head, path);
    case OutputKind::page: return has(R"(<meta name="generator" content="Meshwright">)");
    case OutputKind::trace: return head.starts_with('{') && has(R"("producer":"meshwright")");
    case OutputKind::run: return has_json_format(path, "meshwright-run");
    case OutputKind::profile: return has_json_format(path, "meshwright-profile");
    case OutputKind::exported: return is_whole && holds_export(head, path);
    case OutputKind::job: return is_whole && holds_job_like(head, path, output.rewrites);
    case OutputKind::checkpoint:
      return holds_saved_tensors(
          path.filename() == "config.json" ? path.parent_path() / "batch.safetensors" : path);
    case OutputKind::image: return head.starts_with("\x89PNG");
    case OutputKind::frames: return head.starts_with('{') && has(R"("at_rest":)");
  }
  return false;
} catch (const std::exception&) {
  return false;
}

[[noreturn]] void refuse_overwrite(const fs::path& path, std::string_view why,
                                   Force force = Force::none) {
  throw Failure(
      Diagnostic{.rule = "input.overwrite",
                 .message = fmt::format("`{}` {}", path.string(), why),
                 .help = fmt::format("write to a path of its own{}",
                                     force == Force::off ? ", or replace it with `--force`" : "")});
}

std::vector<fs::path> files_of(const OutputPath& output) {
  if (output.path.empty()) return {};
  if (output.kind != OutputKind::checkpoint) return {output.path};
  std::vector<fs::path> files;
  files.reserve(kSavedFiles.size());
  for (const std::string_view name : kSavedFiles) files.push_back(output.path / name);
  return files;
}

void require_replaceable(const fs::path& file, const OutputPath& output, Force force) {
  std::error_code absent;
  const fs::file_status status = fs::status(file, absent);
  // Nothing is lost in a pipe, a device, or the empty file that `mktemp` leaves.
  if (!fs::is_regular_file(status) || fs::is_empty(file, absent)) return;
  if (!is_same_file(file, output.rewrites) && !is_of_kind(file, output)) {
    refuse_overwrite(
        file, fmt::format("exists, and is not {}", kKindNames.at(static_cast<size_t>(output.kind))),
        force);
  }
  if ((status.permissions() & fs::perms::owner_write) == fs::perms::none) {
    refuse_overwrite(file, "is read-only", force);
  }
}

void require_no_checkpoint(const fs::path& folder, Force force) {
  std::error_code absent;
  for (const std::string_view name : kCheckpointIndexes) {
    if (fs::exists(folder / name, absent)) refuse_overwrite(folder, "holds a checkpoint", force);
  }
}

}  // namespace

void check_outputs(std::span<const OutputPath> outputs, std::span<const fs::path> read,
                   Force force) {
  // What `force` does not override is said first, or the help would lead into it.
  std::vector<fs::path> written;
  for (const OutputPath& output : outputs) {
    for (const fs::path& file : files_of(output)) {
      const auto is_it = std::bind_front(is_same_file, file);
      if (!is_it(output.rewrites) && std::ranges::any_of(read, is_it)) {
        refuse_overwrite(file, "is an input, and no output replaces one");
      }
      if (std::ranges::any_of(read, std::bind_front(is_weights_of, file))) {
        refuse_overwrite(file, "is part of the plan's model, and no output replaces an input");
      }
      if (std::ranges::any_of(written, is_it)) refuse_overwrite(file, "is given for two outputs");
      try_writing(file);
      written.push_back(file);
    }
  }
  for (const OutputPath& output : outputs) {
    if (force == Force::on || output.path.empty()) continue;
    for (const fs::path& file : files_of(output)) require_replaceable(file, output, force);
    if (output.kind == OutputKind::checkpoint) require_no_checkpoint(output.path, force);
  }
}

std::string with_export_mark(const std::string& text) {
  boost::crc_32_type sum;
  sum.process_bytes(text.data(), text.size());
  return fmt::format("{}{}{:08x}\n", text, kExportMark, sum.checksum());
}

}  // namespace meshwright
