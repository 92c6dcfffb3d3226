#include "planner/cluster/nvidia_smi.h"

#include <algorithm>
#include <optional>

#include <boost/pending/disjoint_sets.hpp>
#include <fmt/format.h>

#include "planner/base/console.h"
#include "planner/base/limits.h"

namespace meshwright {
namespace {

constexpr auto kTopologyHelp = "save the whole output of `nvidia-smi topo -m`";

constexpr int64_t kMostShown = 99;

enum class Reach : uint8_t { self, nvlink, pcie_switch, socket, system };

struct Cell {
  Reach reach;
  int64_t nvlinks = 0;
  bool operator==(const Cell&) const = default;
};

std::optional<Cell> cell_of(std::string_view word) {
  if (word == "X") return Cell{Reach::self};
  if (word == "PIX" || word == "PXB") return Cell{Reach::pcie_switch};
  if (word == "PHB" || word == "NODE") return Cell{Reach::socket};
  if (word == "SYS" || word == "SOC") return Cell{Reach::system};
  const int64_t links = count_after("NV", word).value_or(0);
  return links > 0 && links <= kMostShown ? std::optional(Cell{Reach::nvlink, links})
                                          : std::nullopt;
}

struct MatrixRow {
  int64_t line;
  std::vector<Cell> cells;  ///< To each GPU, then to each NIC.
  std::string stop;         ///< The word after them.
};

struct Matrix {
  std::vector<MatrixRow> rows;
  int64_t columns = 0;  ///< The GPUs in the heading, if there is one.
};

bool is_gpu(std::string_view word) { return count_after("GPU", word).has_value(); }

Matrix first_matrix(std::string_view text) {
  Matrix matrix;
  bool over = false;
  for_each_line(text, [&](int64_t line, Words words) {
    const Words rest(std::ranges::find_if(words, is_gpu), words.end());
    if (over || rest.size() < 2) return;
    const int64_t gpu = count_after("GPU", rest[0]).value();
    const bool is_row = cell_of(rest[1]).has_value();
    if (gpu == 0 && !matrix.rows.empty()) {
      over = true;
    } else if (!is_row && matrix.rows.empty()) {
      matrix.columns = std::ranges::count_if(rest, is_gpu);
    } else if (gpu == std::ssize(matrix.rows) && gpu < limits::kGpusPerNode) {
      MatrixRow& row = matrix.rows.emplace_back(MatrixRow{line});
      for (const std::string_view word : rest.subspan(1)) {
        const auto cell = cell_of(word);
        if (!cell) {
          row.stop = word;
          break;
        }
        row.cells.push_back(*cell);
      }
    } else if (is_row) {
      throw BadText(line, fmt::format("the row of GPU{} is out of place", gpu), kTopologyHelp);
    }
  });
  return matrix;
}

void require_square(const Matrix& matrix) {
  const auto& rows = matrix.rows;
  if (rows.empty()) throw BadText(0, "it has no row such as `GPU0  X  NV12`", kTopologyHelp);
  if (matrix.columns > std::ssize(rows)) {
    throw BadText(rows.back().line,
                  fmt::format("the rows end after {} of {} GPUs", rows.size(), matrix.columns),
                  kTopologyHelp);
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const MatrixRow& row = rows[i];
    if (row.cells.size() < rows.size()) {
      throw BadText(row.line,
                    row.stop.empty()
                        ? fmt::format("the row ends before GPU{}", row.cells.size())
                        : fmt::format("`{:.40}` is not a kind of connection", row.stop),
                    kTopologyHelp);
    }
    for (size_t j = 0; j <= i; ++j) {
      if (row.cells[j] != rows[j].cells[i] || (row.cells[j].reach == Reach::self) != (i == j)) {
        throw BadText(row.line, fmt::format("GPU{} to GPU{} contradicts the other rows", i, j),
                      kTopologyHelp);
      }
    }
  }
}

/// For each GPU, the first one that a chain of connections from `nearest` to `farthest` leads to.
std::vector<int64_t> parts(const std::vector<MatrixRow>& rows, Reach nearest, Reach farthest) {
  boost::disjoint_sets_with_storage<> sets(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const Reach reach = rows[i].cells[j].reach;
      if (reach >= nearest && reach <= farthest) sets.union_set(i, j);
    }
  }
  std::vector<int64_t> firsts(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    size_t first = 0;
    while (sets.find_set(first) != sets.find_set(i)) ++first;
    firsts[i] = static_cast<int64_t>(first);
  }
  return firsts;
}

}  // namespace

NodeTopology parse_topology(std::string_view text) {
  const Matrix matrix = first_matrix(text);
  require_square(matrix);
  const auto& rows = matrix.rows;
  const auto islands = parts(rows, Reach::nvlink, Reach::nvlink);
  const auto switches = parts(rows, Reach::pcie_switch, Reach::pcie_switch);
  const auto sockets = parts(rows, Reach::nvlink, Reach::socket);

  NodeTopology node{.nics = std::ssize(rows.front().cells) - std::ssize(rows)};
  for (size_t i = 0; i < rows.size(); ++i) {
    node.gpus.push_back({islands[i], switches[i], sockets[i]});
    int64_t all = 0;
    int64_t widest = 0;
    for (const Cell& cell : std::span(rows[i].cells).first(rows.size())) {
      all += cell.nvlinks;
      widest = std::max(widest, cell.nvlinks);
    }
    if (all == 0) continue;
    if (all > widest && all <= kMostNvlinks) node.has_nvswitch = false;
    const int64_t own = all > kMostNvlinks ? widest : all;
    node.nvlinks = node.nvlinks == 0 ? own : std::min(node.nvlinks, own);
  }
  return node;
}

}  // namespace meshwright
