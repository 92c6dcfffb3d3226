#include "planner/interop/requests.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/interop/facts.h"

namespace meshwright::interop {
namespace {

/// Of a request's tokens, one in so many is taken to be of its answer.
constexpr int64_t kAnswerShare = 4;

void derive_lengths(int64_t context, Reading& reading) {
  Facts& facts = reading.facts;
  const int line = reading.lines["job.context"];
  const auto prompt = count_of(facts, "workload.seq_len");
  auto answer = count_of(facts, "workload.output_len");
  if (!prompt && !answer) answer = count_of(facts, "job.answer_len");
  if (prompt.value_or(1) + answer.value_or(1) > context) {
    reading.contradictions.push_back(
        {.rule = "shape.tokens",
         .message =
             fmt::format("a request is longer than the {} tokens that the server takes", context),
         .help = "raise the server's limit, or lower `workload.seq_len` or `workload.output_len`",
         .line = line});
    return;
  }
  if (!prompt && !answer) {
    answer = ceil_div(context, kAnswerShare);
    reading.warnings.push_back(import_warning(
        fmt::format("a request is taken to fill the server's {} tokens, with {} of its answer",
                    context, *answer),
        "give your own with `--set workload.seq_len=N --set workload.output_len=N`", line));
  }
  facts.emplace("workload.seq_len", context - answer.value_or(0));
  facts.emplace("workload.output_len", answer.value_or(context - prompt.value_or(0)));
}

void derive_batch_of_server(Reading& reading) {
  Facts& facts = reading.facts;
  const auto usual = count_of(facts, "job.usual_requests");
  const auto each = count_of(facts, "job.replica_requests");
  const int64_t replicas = std::max<int64_t>(1, count_of(facts, "layout.dp").value_or(1));
  if (each && (!usual || ceil_div(*usual, replicas) != *each)) {
    const auto all =
        product_of(facts, std::vector<std::string>{"job.replica_requests", "layout.dp"});
    facts.emplace("workload.global_batch", all.value_or(*each));
  } else if (!reading.open.contains("job.replica_requests")) {
    facts.emplace("workload.global_batch", usual.value_or(1));
  }
}

/// On a GPU without such products, vLLM widens the weights and multiplies in 16 bits.
void drop_missing_products(Facts& facts) {
  if (!facts.contains("job.quantized_products") || !facts.contains("cluster.gpu")) return;
  try {
    const Facts sections{{"cluster", {{"gpu", facts["cluster.gpu"]}}},
                         {"runtime", {{"matmul_dtype", facts["job.quantized_products"]}}}};
    parse_plan(text_of(sections));
  } catch (const Failure&) {
    facts.erase("job.quantized_products");
  }
}

}  // namespace

void derive_requests(Reading& reading) {
  Facts& facts = reading.facts;
  drop_missing_products(facts);
  if (const Facts type = facts.value("job.quantized_products", Facts()); !type.is_null()) {
    facts.emplace("runtime.matmul_dtype", Facts(type));
  }
  const auto context = count_of(facts, "job.context");
  if (facts.value("workload.kind", Facts()) != "generate") {
    if (context) facts.emplace("workload.seq_len", Facts(*context));
    return;
  }
  if (context) derive_lengths(*context, reading);
  derive_batch_of_server(reading);
}

void add_server_limits(const Workload& workload, const Layout& layout, Facts& facts) {
  if (workload.seq_len > 0) facts["job.context"] = workload.seq_len + workload.output_len;
  if (workload.output_len > 0) facts["workload.output_len"] = workload.output_len;
  if (workload.generates() && workload.global_batch > 0) {
    facts["job.replica_requests"] = ceil_div(workload.global_batch, layout.dp());
  }
}

Facts open_to_server(Framework framework, const Workload& workload) {
  Facts open = Facts::object();
  if (framework != Framework::vllm) return open;
  if (workload.trains()) open["workload.kind"] = name_of(workload.kind);
  if (workload.output_len > 0) open["job.answer_len"] = workload.output_len;
  if (workload.global_batch > 0) open["job.usual_requests"] = workload.global_batch;
  return open;
}

}  // namespace meshwright::interop
