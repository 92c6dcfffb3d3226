#include "planner/cost/cached/timed_block.h"

#include <boost/container/small_vector.hpp>

namespace meshwright {
namespace {

/// Calls `on_sync_point(sync_point, seconds)` with what the device loses at each sync point.
template <class OnSyncPoint>
void run_closed(const BodySummary& body, const std::vector<double>& durations, Streams& streams,
                OnSyncPoint on_sync_point) {
  boost::container::small_vector<Transit, 32> transits(body.sync_points.size());
  FreeAt free_at;
  for (const SyncPoint& sync_point : body.sync_points) {
    streams.issue(sync_point.before);
    streams.await_host();
    on_sync_point(sync_point, streams.pass(sync_point, durations[sync_point.collective], free_at,
                                           transits[sync_point.handle]));
  }
}

TimedBody collapsed(const BodySummary& body, const std::vector<double>& durations,
                    double slowdown) {
  Streams ahead(slowdown);
  ahead.begin_call(0, {.host_leads = true});
  double host = 0;
  run_closed(body, durations, ahead,
             [&](const SyncPoint& sync_point, double) { host += sync_point.before.host; });
  const double seconds = ahead.now();

  // A host that is late by the whole body decides alone when the body ends.
  Streams behind(slowdown);
  behind.issue({0, seconds});
  run_closed(body, durations, behind, [](const SyncPoint&, double) {});
  return {.lead = behind.now() - 2 * seconds,
          .after = {seconds + body.after.seconds, host + body.after.host}};
}

}  // namespace

TimedBlock timed(const BlockSummary& block, const Mesh& mesh, Network& network) {
  TimedBlock own{.summary = &block};
  own.durations.reserve(block.collectives.size());
  for (const CollectiveCall& collective : block.collectives) {
    own.durations.push_back(call_seconds(collective, mesh, network));
  }
  const double slowdown = network.cluster().gpu.constants.overlap_slowdown;
  for (const Entry entry : every<Entry>()) {
    const BodySummary& body = block.bodies[entry];
    own.bodies[entry] = body.is_closed
                            ? collapsed(body, own.durations, slowdown)
                            : TimedBody{.sync_points = body.sync_points, .after = body.after};
  }
  return own;
}

EnumTable<Group, double> exposed_in(const TimedBlock& block, Entry entry, double slowdown) {
  EnumTable<Group, double> exposed;
  Streams ahead(slowdown);
  ahead.begin_call(0, {.host_leads = true});
  run_closed(
      block.summary->bodies[entry], block.durations, ahead,
      [&](const SyncPoint& sync_point, double seconds) { exposed[sync_point.group] += seconds; });
  return exposed;
}

}  // namespace meshwright
