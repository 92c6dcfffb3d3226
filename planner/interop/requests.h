#pragma once

#include "planner/interop/reading.h"
#include "planner/plan/plan.h"

// A server is told only its limits: `job.context`, the tokens of a request in and out, and
// `job.replica_requests`, the requests that one replica has in progress.
namespace meshwright::interop {

/// Turns those into keys of `workload`, for a job that generates.
void derive_requests(Reading& reading);

/// The limits under which a server takes the plan's requests.
void add_server_limits(const Workload& workload, const Layout& layout, Facts& facts);

/// What a server's settings leave open about a plan, for reading them back. Nothing for another
/// framework.
Facts open_to_server(Framework framework, const Workload& workload);

}  // namespace meshwright::interop
