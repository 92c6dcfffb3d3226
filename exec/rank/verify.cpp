#include <cmath>
#include <cstring>

#include <fmt/format.h>

#include "exec/rank/worker.h"
#include "planner/lower/generation.h"
#include "planner/lower/lower.h"
#include "sim/local/runtime/oracle.h"
#include "sim/local/twin.h"

namespace meshwright {
namespace {

using Json = nlohmann::json;

/// As raw bytes: text would lose a NaN, which is just what a comparison must see.
std::string encode(const Readings& readings) {
  Json probes = Json::array();
  for (const Floats& probe : readings.probes) {
    std::vector<uint8_t> bytes(probe.size() * sizeof(float));
    std::memcpy(bytes.data(), probe.data(), bytes.size());
    probes.push_back(Json::binary(std::move(bytes)));
  }
  std::string value;
  Json::to_cbor({{"probes", std::move(probes)}, {"replay_exact", readings.replay_exact}}, value);
  return value;
}

Readings decode(Rank rank, const std::string& value) {
  const Json json = Json::from_cbor(value);
  Readings readings{{rank}, {}, json.at("replay_exact")};
  for (const Json& probe : json.at("probes")) {
    const auto& bytes = probe.get_binary();
    std::memcpy(readings.probes.emplace_back(bytes.size() / sizeof(float)).data(), bytes.data(),
                bytes.size());
  }
  return readings;
}

std::string await_value(Worker& worker, const std::string& key) {
  std::string value;
  worker.stopwatch.waiting_in(fmt::format("the verification, for {}", key),
                              [&] { value = worker.store->get(key); });
  return value;
}

std::string readings_key(Rank rank) { return fmt::format("the readings of rank {}", rank); }

}  // namespace

Verification verify_ranks(Worker& worker, const Job& job) {
  const at::NoTF32Guard full_precision;
  const Program program = lower(in_fp32(job));
  const Job exact = as_whole_pass(in_fp32(job));
  const bool judges = worker.rank == 0;

  // The oracle picks a clipping threshold that triggers, so the ranks have to wait for it.
  const std::string threshold_key = "the oracle on rank 0";
  const Reference reference = judges ? run_oracle(exact) : Reference{};
  if (judges && worker.store != nullptr) {
    worker.store->set(threshold_key, fmt::to_string(reference.max_norm));
  }
  const double max_norm =
      judges ? reference.max_norm : std::stod(await_value(worker, threshold_key));

  Interpreter interpreter(program, exact, {worker.rank}, worker.communicator,
                          options_for(worker, max_norm, /*probing=*/true));
  double seconds = 0;
  for (int64_t step = 0; step < checked_steps(job.workload); ++step) {
    seconds = worker.stopwatch.time([&] { interpreter.advance(); }).total;
    interpreter.begin_next_step();
  }
  std::vector<Readings> readings{interpreter.take_readings()};
  if (!judges) {
    worker.store->set(readings_key(worker.rank), encode(readings.front()));
    return {};
  }
  for (Rank rank = 1; rank < program.mesh.world_size(); ++rank) {
    readings.push_back(decode(rank, await_value(worker, readings_key(rank))));
  }

  const Parity parity = judge(program, exact, readings, reference);
  const double used = parity.tolerance_used.value_or(0);
  return {parity.ranks,
          parity.tensors,
          std::isfinite(parity.max_abs_diff) ? parity.max_abs_diff : -1,
          parity.mismatched,
          parity.missing,
          parity.diagnostic ? Diagnostics{*parity.diagnostic} : Diagnostics{},
          seconds,
          parity.replay_exact.value_or(true),
          std::isfinite(used) ? used : -1};
}

}  // namespace meshwright
