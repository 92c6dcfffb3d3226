#include "planner/job/actions.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <memory>
#include <utility>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"

namespace meshwright {
namespace {

constexpr std::string_view kLetters = "FBIW";  // As `Action::Kind`.

std::optional<int32_t> number_below(std::string_view digits, int64_t end) {
  uint32_t value = 0;
  const auto [rest, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc{} || rest != digits.end() || std::cmp_greater_equal(value, end))
    return std::nullopt;
  return static_cast<int32_t>(value);
}

template <class Number>
int64_t most_of(const ActionTexts& texts, Number number) {
  int64_t most = 0;
  for (const auto& list : texts) {
    for (const std::string& text : list) {
      most = std::max<int64_t>(most, number(parse_action(text).value()));
    }
  }
  return most;
}

std::string spell(Action action, int64_t rank, const Layout& layout) {
  return fmt::format(
      "{}{}{}", layout.virtual_stages > 1 ? fmt::to_string(action.chunk * layout.pp() + rank) : "",
      kLetters[action.kind], action.micro_batch);
}

/// How far one micro-batch has come in one chunk.
enum class Progress : uint8_t { unseen, forwarded, halfway, done };

/// What is wrong with a list, and the way out.
using Fault = std::pair<std::string, std::string>;

std::optional<Fault> misplaced(const WrittenAction& action, int64_t rank, const Layout& layout,
                               bool trains) {
  const int64_t stage = action.stage.value_or(rank);
  if (!action.stage && layout.virtual_stages > 1) {
    return Fault{"does not say which of the rank's chunks it means",
                 "put the virtual stage in front of each action, as in `2F0`"};
  }
  if (stage % layout.pp() != rank || stage / layout.pp() >= layout.virtual_stages) {
    return Fault{
        fmt::format("belongs to stage {}, which this rank does not hold", stage),
        fmt::format("stages are assigned round-robin: rank r of the pipeline holds stages r, "
                    "r + {} and so on, below {}",
                    layout.pp(), layout.pp() * layout.virtual_stages)};
  }
  if (action.micro_batch >= layout.num_micro_batches) {
    return Fault{fmt::format("is past the step's {}", format_count(layout.num_micro_batches,
                                                                   "micro-batch", "micro-batches")),
                 "number them from 0, or change `global_batch` or `micro_batch_size`"};
  }
  if (!trains && action.kind != Action::forward) {
    return Fault{"is a backward pass, and `denoise` has none", "list only `F` actions"};
  }
  return std::nullopt;
}

std::optional<Fault> read_list(const std::vector<std::string>& texts, int64_t rank,
                               const Layout& layout, bool trains, std::vector<Action>& actions) {
  using enum Progress;
  constexpr std::array kBefore{unseen, forwarded, forwarded, halfway};  // By `Action::Kind`.
  const std::array after{trains ? forwarded : done, done, halfway, done};
  const std::string rule = trains
                               ? "give each micro-batch one F, and later either one B, or an I and "
                                 "then a W"
                               : "give each micro-batch one F";
  const int64_t count = layout.num_micro_batches;
  std::vector<Progress> progress(layout.virtual_stages * count);
  for (const std::string& text : texts) {
    const WrittenAction written = parse_action(text).value();
    if (const auto fault = misplaced(written, rank, layout, trains)) {
      return Fault{fmt::format("has `{}`, which {}", text, fault->first), fault->second};
    }
    const Action action{written.kind, static_cast<int32_t>(written.stage.value_or(0) / layout.pp()),
                        written.micro_batch};
    Progress& own = progress[action.chunk * count + action.micro_batch];
    if (own > kBefore[action.kind]) return Fault{fmt::format("repeats a pass in `{}`", text), rule};
    if (own < kBefore[action.kind]) {
      const Action needed{own == unseen ? Action::forward : Action::inputs, action.chunk,
                          action.micro_batch};
      return Fault{fmt::format("has `{}` before any `{}`", text, spell(needed, rank, layout)),
                   rule};
    }
    own = after[action.kind];
    actions.push_back(action);
  }
  const auto open = std::ranges::find_if(progress, [](Progress each) { return each != done; });
  if (open == progress.end()) return std::nullopt;
  constexpr std::array kNext{Action::forward, Action::backward, Action::weights};  // By `Progress`.
  const int64_t index = open - progress.begin();
  const Action missing{kNext[static_cast<size_t>(*open)], static_cast<int32_t>(index / count),
                       static_cast<int32_t>(index % count)};
  return Fault{fmt::format("lacks `{}`", spell(missing, rank, layout)), rule};
}

}  // namespace

std::optional<WrittenAction> parse_action(std::string_view text) {
  const size_t at = text.find_first_not_of("0123456789");
  if (at == std::string_view::npos) return std::nullopt;
  const size_t kind =
      kLetters.find(static_cast<char>(std::toupper(static_cast<unsigned char>(text[at]))));
  const auto stage = number_below(text.substr(0, at), limits::kLayers);
  const auto micro_batch = number_below(text.substr(at + 1), limits::kBatch);
  if (kind == std::string_view::npos || !micro_batch || (at > 0 && !stage)) return std::nullopt;
  return WrittenAction{stage, static_cast<Action::Kind>(kind), *micro_batch};
}

int64_t listed_chunks(const ActionTexts& texts, int64_t pp) {
  // Lists for another `pp` are a fault of their own, and imply nothing.
  if (std::ssize(texts) != pp) return 1;
  return most_of(texts, [](const WrittenAction& action) { return action.stage.value_or(0); }) / pp +
         1;
}

int64_t listed_micro_batches(const ActionTexts& texts) {
  return most_of(texts, [](const WrittenAction& action) { return action.micro_batch; }) + 1;
}

Shared<ActionLists> resolve_actions(const ActionTexts& texts, const Layout& layout, bool trains,
                                    Diagnostics& diagnostics) {
  if (std::ssize(texts) != layout.pp()) {
    diagnostics.push_back({"schedule.actions", "layout.schedule",
                           fmt::format("`schedule` has {}, but `pp` is {}",
                                       format_count(std::ssize(texts), "list"), layout.pp()),
                           "give one list of actions for each rank of the pipeline"});
    return {};
  }
  ActionLists lists(texts.size());
  for (int64_t rank = 0; rank < layout.pp(); ++rank) {
    if (const auto fault = read_list(texts[rank], rank, layout, trains, lists[rank])) {
      diagnostics.push_back({"schedule.actions", "layout.schedule",
                             fmt::format("the list of pipeline rank {} {}", rank, fault->first),
                             fault->second});
    }
  }
  return std::make_shared<const ActionLists>(std::move(lists));
}

ActionTexts spell_actions(const Layout& layout) {
  ActionTexts texts(layout.pp());
  for (int64_t rank = 0; rank < layout.pp(); ++rank) {
    for (const Action action : (*layout.actions)[rank]) {
      texts[rank].push_back(spell(action, rank, layout));
    }
  }
  return texts;
}

}  // namespace meshwright
