#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/cost/reservation.h"
#include "planner/job/describe_layout.h"
#include "planner/plan/plan.h"
#include "sim/local/parity.h"

// The pieces from which reports for people are made.
namespace meshwright::cli {

/// A user's text with its control characters escaped, so that it cannot drive the terminal.
std::string printable(std::string_view text);

/// A smaller share of a step would print as 0.0%, and is left out of reports.
inline constexpr double kNilShare = 5e-4;

using Row = std::vector<std::string>;

/// Indented columns. `alignment` has an `l` or an `r` for each. The last may have a `w`: it is on
/// the left, and wraps so that the table fits 100 columns.
std::string table(const std::vector<Row>& rows, std::string_view alignment);

std::string bytes(double value);
std::string seconds(double value);
std::string percent(double share);

/// Of a group. That of `host` is the copies of offload, and not a wait for launches.
std::string waiting_for(std::string_view group);

/// They follow "so it".
std::string_view verdict_words(Verdict verdict);
/// `70.6 B`, `1.21 M`.
std::string magnitude(double value);

/// Those that are in no program, as a list. Empty if there are none.
std::string costed_part_names(const Model& model);
/// A line, if a diffusion model is costed without its text encoder or its VAE.
std::string describe_missing_parts(const Model& model);

std::string describe_cluster(const Cluster& cluster);
/// The model and the step, and on a second line the cluster if there is one.
std::string describe_job(const Model& model, const Workload& workload,
                         const std::optional<Cluster>& cluster,
                         std::optional<MatmulType> matmul = {});
std::string describe_sizes(const Job& job);
std::string describe_parity(const Parity& parity);

}  // namespace meshwright::cli
