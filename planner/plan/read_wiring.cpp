#include <algorithm>
#include <memory>

#include <fmt/format.h>

#include "planner/mesh/formula.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

/// Past this, a number that is read as a double would lose digits.
constexpr int64_t kLargestListed = (int64_t{1} << 53) - 1;

/// Each place of `GradSum`, then the name that stands for both data axes.
constexpr auto kGradSumNames = names("dp_replicate", "dp_shard", "sp", "tp", "tied", "dp");

std::shared_ptr<const Formula> read_formula(const Field& field, Wired key) {
  if (field.is_list()) {
    Formula formula;
    for (const Field& item : field.list().value_or(std::vector<Field>{})) {
      formula.by_rank.push_back(item.integer(-kLargestListed, kLargestListed).value_or(0));
    }
    return std::make_shared<const Formula>(std::move(formula));
  }
  const auto text = field.scalar();
  if (!text) return nullptr;
  try {
    return std::make_shared<const Formula>(parse_formula(*text));
  } catch (const ExpressionError& error) {
    field.reject("input.expression", fmt::format("`{}` {}", name_of(key), error.what()),
                 error.help);
    return nullptr;
  }
}

void read_grad_sum(const Field& field, Wiring& wiring) {
  const auto items = field.one_or_more();
  if (!items) return;
  wiring.grad_sum = {};
  for (const Field& item : *items) {
    const auto index = item.choice(kGradSumNames);
    if (index == kCount<GradSum>) {
      wiring.grad_sum[GradSum::dp_replicate] = wiring.grad_sum[GradSum::dp_shard] = true;
    } else if (index) {
      wiring.grad_sum[static_cast<GradSum>(*index)] = true;
    }
  }
}

void read_norm_sum(const Field& field, Wiring& wiring) {
  const auto items = field.one_or_more();
  if (!items) return;
  wiring.norm_sum.clear();
  for (const Field& item : *items) {
    const auto group = read_group(item);
    if (!group) continue;
    if (std::ranges::count(wiring.norm_sum, *group) > 0) {
      item.reject("input.value", fmt::format("`norm_sum` names `{}` twice", name_of(*group)),
                  "name each group once");
    }
    wiring.norm_sum.push_back(*group);
  }
}

}  // namespace

std::optional<Group> read_group(const Field& field) {
  const auto groups = static_cast<size_t>(kFirstInternalGroup);
  std::vector<std::string_view> known(kNames<Group>.begin(), kNames<Group>.begin() + groups);
  known.emplace_back("cp");
  const auto index = field.choice(known);
  if (!index) return std::nullopt;
  return *index < groups ? static_cast<Group>(*index) : Group::ring;
}

Wiring read_wiring(const Field& field) {
  Section section(field);
  Wiring wiring;
  for (const Wired key : every<Wired>()) {
    wiring.formulas[key] = read_formula(section[name_of(key)], key);
  }
  assign(wiring.sampler_tail, section["sampler_tail"].choice(kNames<SamplerTail>));
  assign(wiring.loss, section["loss"].choice(kNames<LossMode>));
  read_grad_sum(section["grad_sum"], wiring);
  read_norm_sum(section["norm_sum"], wiring);
  assign(wiring.norm_counts_replicas, section["norm_counts_replicas"].boolean());
  assign(wiring.positions, section["positions"].choice(kNames<Positions>));
  assign(wiring.mask_padding, section["mask_padding"].boolean());
  section.reject_unknown_keys();
  return wiring;
}

}  // namespace meshwright
