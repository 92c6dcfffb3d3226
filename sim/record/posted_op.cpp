#include "sim/record/posted_op.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <type_traits>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"

namespace meshwright {
namespace {

template <class T, class Combine>
std::string fold_payloads(std::span<PostedOp* const> ops, Combine combine) {
  std::string total = std::move(ops.front()->payload);
  for (const PostedOp* op : ops.subspan(1)) {
    for (size_t at = 0; at < total.size(); at += sizeof(T)) {
      T left;
      T right;
      std::memcpy(&left, &total[at], sizeof left);
      std::memcpy(&right, &op->payload[at], sizeof right);
      left = combine(left, right);
      std::memcpy(&total[at], &left, sizeof left);
    }
  }
  return total;
}

/// `avg` and `premul_sum` are sums here: the ranks scale.
template <class T>
std::string reduce_payloads(std::span<PostedOp* const> ops) {
  const std::string& how = ops.front()->reduction;
  if (how == "min") return fold_payloads<T>(ops, [](T a, T b) { return std::min(a, b); });
  if (how == "max") return fold_payloads<T>(ops, [](T a, T b) { return std::max(a, b); });
  // Unsigned, so that integers wrap around.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (how == "product") return fold_payloads<Wrapping>(ops, std::multiplies());
  if (how == "band") return fold_payloads<uint64_t>(ops, std::bit_and());
  if (how == "bor") return fold_payloads<uint64_t>(ops, std::bit_or());
  if (how == "bxor") return fold_payloads<uint64_t>(ops, std::bit_xor());
  return fold_payloads<Wrapping>(ops, std::plus());
}

/// All that the members hold together: reduced, or one after another.
std::string pooled_payloads(std::span<PostedOp* const> ops) {
  const PostedOp& first = *ops.front();
  if (!first.reduction.empty()) {
    if (first.wire == "float32") return reduce_payloads<float>(ops);
    return first.wire == "float64" ? reduce_payloads<double>(ops) : reduce_payloads<int64_t>(ops);
  }
  std::string pool;
  for (const PostedOp* op : ops) pool += op->payload;
  return pool;
}

/// The part of `bytes` for the member at `place`, by `op.counts`.
std::string_view share_of(std::string_view bytes, const PostedOp& op, size_t place) {
  const int64_t before =
      std::reduce(op.counts.begin(), op.counts.begin() + static_cast<std::ptrdiff_t>(place));
  return bytes.substr(before * op.width, op.counts[place] * op.width);
}

std::string counts_text(const std::vector<int64_t>& counts) {
  if (std::ranges::adjacent_find(counts, std::not_equal_to()) == counts.end()) {
    return counts.size() == 1 ? format_count(counts[0])
                              : fmt::format("{} × {}", counts.size(), format_count(counts[0]));
  }
  constexpr size_t kMostShown = 8;
  return fmt::format("[{}{}]",
                     fmt::join(std::span(counts).first(std::min(counts.size(), kMostShown)), ", "),
                     counts.size() > kMostShown ? ", ..." : "");
}

}  // namespace

CallSite call_site(const nlohmann::json& site, Rank rank) {
  return {site.at(0), site.at(1), {rank}};
}

void add_site(std::vector<CallSite>& sites, const CallSite& site) {
  if (site.file.empty()) return;
  const auto known = std::ranges::find_if(sites, [&](const CallSite& each) {
    return each.line == site.line && each.file == site.file;
  });
  std::vector<Rank>& ranks = (known == sites.end() ? sites.emplace_back(site) : *known).ranks;
  ranks.insert(ranks.end(), site.ranks.begin(), site.ranks.end());
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
}

PostedOp posted_op(Rank rank, const nlohmann::json& head, std::string payload) {
  return {.rank = rank,
          .number = head.at("number"),
          .kind = head.at("kind"),
          .type = head.at("type"),
          .wire = head.at("wire"),
          .width = head.at("width"),
          .counts = head.at("counts"),
          .expected = head.at("expected"),
          .peer = head.at("peer"),
          .reduction = head.at("reduction"),
          .tag = head.at("tag"),
          .batch = head.at("batch"),
          .site = call_site(head.at("site"), rank),
          .is_direct = head.at("is_direct"),
          .payload = std::move(payload)};
}

std::string describe(const PostedOp& op, std::span<const Rank> members) {
  if (op.kind == "barrier") return op.kind;
  std::string text = op.kind;
  if (!op.reduction.empty()) text += fmt::format(" ({})", op.reduction);
  text += fmt::format(" of {} {}", counts_text(op.counts), op.type);
  if (op.kind == "all_to_all") text += fmt::format(" for {}", counts_text(op.expected));
  if (op.peer < 0) return text;
  const bool is_outward = op.kind == "send" || op.kind == "gather" || op.kind == "reduce";
  return fmt::format("{} {} rank {}", text, is_outward ? "to" : "from", members[op.peer]);
}

bool agree(const PostedOp& a, size_t place_of_a, const PostedOp& b, size_t place_of_b) {
  if (a.type != b.type) return false;
  if (a.is_send_or_receive()) return a.counts == b.counts;
  if (a.kind != b.kind || a.peer != b.peer || a.reduction != b.reduction) return false;
  if (a.kind != "all_to_all") return a.counts == b.counts;
  return a.counts[place_of_b] == b.expected[place_of_a] &&
         b.counts[place_of_a] == a.expected[place_of_b];
}

void exchange(std::span<PostedOp* const> ops) {
  const bool is_all_to_all = ops.front()->kind == "all_to_all";
  const auto pool = std::make_shared<const std::string>(is_all_to_all ? "" : pooled_payloads(ops));
  for (size_t place = 0; place < ops.size(); ++place) {
    PostedOp& op = *ops[place];
    op.result_storage = pool;
    const bool is_root = std::cmp_equal(op.peer, place);
    if (is_all_to_all) {
      std::string arrived;
      for (const PostedOp* source : ops) arrived += share_of(source->payload, *source, place);
      op.result_storage = std::make_shared<const std::string>(std::move(arrived));
      op.result = *op.result_storage;
    } else if (op.kind == "reduce_scatter") {
      op.result = share_of(*pool, op, place);
    } else if (op.kind == "scatter") {
      const size_t size = pool->size() / ops.size();
      op.result = std::string_view(*pool).substr(place * size, size);
    } else if (op.kind != "send" && (is_root || (op.kind != "gather" && op.kind != "reduce"))) {
      op.result = *pool;
    }
  }
  for (PostedOp* op : ops) {
    op->is_done = true;
    std::string().swap(op->payload);
  }
}

}  // namespace meshwright
