#include "ui/report/bill.h"

namespace meshwright::cli {

std::optional<Bill> bill_of(const Plan& plan, const Layout& layout, const Cost& cost) {
  if (plan.workload.total_tokens == 0 || cost.tokens_per_second == 0) return std::nullopt;
  const double hours = plan.workload.total_tokens / cost.tokens_per_second / 3600;
  Bill bill{hours / 24};
  if (const auto price = plan.cluster.value().price) {
    bill.cost = hours * static_cast<double>(layout.world_size()) * *price;
  }
  return bill;
}

double tokens_of_a_gpu(const Cost& cost, const Layout& layout) {
  return cost.tokens_per_second / static_cast<double>(layout.world_size());
}

}  // namespace meshwright::cli
