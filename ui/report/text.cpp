#include "ui/report/text.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/nn/costed_part.h"
#include "planner/nn/inventory.h"

namespace meshwright::cli {
namespace {

/// In code points, which is right for the Latin text and signs that tables hold.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

constexpr size_t kPageWidth = 100;

/// Breaks after a comma if one is in reach, and otherwise at a space.
std::string wrapped(std::string_view text, size_t indent) {
  std::string lines;
  const auto last_in_reach = [&](std::string_view separator) {
    size_t at = text.rfind(separator);
    while (at != std::string_view::npos && indent + width_of(text.substr(0, at + 1)) > kPageWidth) {
      at = text.substr(0, at).rfind(separator);
    }
    return at == std::string_view::npos ? at : at + separator.size();
  };
  while (indent + width_of(text) > kPageWidth) {
    size_t next = last_in_reach(", ");
    if (next == std::string_view::npos) next = last_in_reach(" ");
    if (next == std::string_view::npos) break;
    lines += fmt::format("{}\n{:{}}", text.substr(0, next - 1), "", indent);
    text.remove_prefix(next);
  }
  return lines + std::string(text);
}

}  // namespace

std::string describe_cluster(const Cluster& cluster) {
  const std::string gpus = fmt::format(
      "{} × {}", format_count(cluster.gpus),
      printable(cluster.gpu.name) +
          (cluster.gpu.power_share < 1
               ? fmt::format(" at {:.0f} W", cluster.gpu.power * cluster.gpu.power_share)
               : ""));
  if (cluster.nodes() == 1) return gpus + " in one node";
  const bool is_as_node = cluster.nvlink_domain == cluster.gpus_per_node || cluster.gpu.nvlink == 0;
  return fmt::format(
      "{} in {} nodes{}, each with {} of network ({} × {:g} Gb/s)", gpus,
      format_count(cluster.nodes()),
      is_as_node ? "" : fmt::format(" (NVLink joins {} GPUs)", cluster.nvlink_domain),
      format_quantity(cluster.node_bandwidth(), Dimension::bandwidth), cluster.nics,
      cluster.nic_bandwidth * 8e-9);
}

std::string printable(std::string_view text) {
  // The debug format knows which characters cannot be seen, but also escapes these harmless ones.
  constexpr std::string_view kKept = "\t\"\\";
  std::string shown;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(kKept, start), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(start, end - start));
    shown += quoted.substr(1, quoted.size() - 2);
    shown += text.substr(end, 1);
  }
  return shown;
}

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0, column = 2; i < row.size(); column += widths[i++] + 2) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      text += "  " + (alignment[i] == 'w'   ? wrapped(row[i], column)
                      : alignment[i] == 'l' ? row[i] + padding
                                            : padding + row[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string bytes(double value) { return format_quantity(value, Dimension::bytes); }
std::string seconds(double value) { return format_quantity(value, Dimension::seconds); }
std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string waiting_for(std::string_view group) {
  return fmt::format("waiting for {}", group == name_of(Group::host) ? "offload" : group);
}

std::string_view verdict_words(Verdict verdict) {
  return verdict == Verdict::fits    ? "fits"
         : verdict == Verdict::tight ? "is TIGHT"
                                     : "DOES NOT FIT";
}

std::string magnitude(double value) {
  constexpr std::array kSuffixes{"", " k", " M", " B", " T"};
  size_t power = 0;
  for (; value >= 999.5 && power + 1 < kSuffixes.size(); ++power) value /= 1000;
  return fmt::format("{:.3g}{}", value, kSuffixes[power]);
}

std::string costed_part_names(const Model& model) {
  std::vector<std::string_view> names;
  names.reserve(model.costed_parts.size() + 1);
  for (const auto& part : model.costed_parts) names.push_back(part->name);
  if (model.second_transformer) names.push_back(model.second_transformer->name);
  return fmt::to_string(fmt::join(names, ", "));
}

std::string describe_missing_parts(const Model& model) {
  if (!model.is_diffusion()) return "";
  const auto& parts = model.costed_parts;
  if (parts.empty()) {
    return fmt::format("Only the {} costed: no text encoder and no VAE.\n",
                       model.second_transformer ? "transformers are" : "transformer is");
  }
  if (std::ranges::none_of(parts, [](const auto& part) { return is_text_encoder(*part); })) {
    return "No text encoder is costed.\n";
  }
  const bool has_vae =
      std::ranges::any_of(parts, [](const auto& part) { return part->vae().has_value(); });
  return has_vae ? "" : "No VAE is costed.\n";
}

std::string describe_job(const Model& model, const Workload& workload,
                         const std::optional<Cluster>& cluster, std::optional<MatmulType> matmul) {
  std::string type(name_of(workload.dtype));
  if (matmul && name_of(*matmul) != type)
    type += fmt::format(" with products in {}", name_of(*matmul));
  const std::string tokens =
      workload.generates()
          ? fmt::format("{} of {} tokens in and {} out,",
                        format_count(workload.global_batch, "request"),
                        format_count(workload.seq_len), format_count(workload.output_len))
          : fmt::format("{} × {} tokens a step", format_count(workload.global_batch),
                        format_count(workload.seq_len));
  return fmt::format("{} ({} parameters), {} in {}\n{}{}", printable(model.name),
                     magnitude(static_cast<double>(count_all_parameters(model))), tokens, type,
                     describe_missing_parts(model),
                     cluster ? fmt::format("on {}\n", describe_cluster(*cluster)) : "");
}

std::string describe_sizes(const Job& job) {
  return fmt::format("{}, hidden {}, {} heads, {} × {} tokens",
                     format_count(job.model.backbone().layers, "layer"),
                     job.model.backbone().hidden, job.model.backbone().heads,
                     format_count(job.workload.global_batch), job.workload.seq_len);
}

std::string describe_parity(const Parity& parity) {
  if (parity.ok()) {
    return fmt::format("{} on {} {} a single rank's (largest difference {:.1e})",
                       format_count(parity.tensors, "tensor"), format_count(parity.ranks, "rank"),
                       parity.tensors == 1 ? "equals" : "equal", parity.max_abs_diff);
  }
  return fmt::format("of {} on {}, {} {} from a single rank's and {} {} missing",
                     format_count(parity.tensors, "tensor"), format_count(parity.ranks, "rank"),
                     parity.mismatched.size(), parity.mismatched.size() == 1 ? "differs" : "differ",
                     parity.missing.size(), parity.missing.size() == 1 ? "is" : "are");
}

}  // namespace meshwright::cli
