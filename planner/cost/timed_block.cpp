#include "planner/cost/timed_block.h"

#include <boost/container/small_vector.hpp>

namespace meshwright {
namespace {

/// Calls `on_mark(mark, seconds)` with what the device loses at each mark.
template <class OnMark>
void run_closed(const BodySummary& body, const std::vector<double>& durations, Streams& streams,
                OnMark on_mark) {
  boost::container::small_vector<Transit, 32> transits(body.marks.size());
  FreeAt free_at;
  for (const Seam& mark : body.marks) {
    streams.issue(mark.before);
    streams.await_host();
    const double reached = streams.now();
    if (mark.kind == Seam::wait) {
      streams.wait(transits[mark.handle]);
    } else {
      transits[mark.handle] =
          streams.start(free_at, mark.stream, durations[mark.exchange], mark.cover);
    }
    on_mark(mark, streams.now() - reached);
  }
}

TimedBody collapsed(const BodySummary& body, const std::vector<double>& durations,
                    double slowdown) {
  Streams ahead(slowdown);
  ahead.begin_call(0, true);
  double host = 0;
  run_closed(body, durations, ahead, [&](const Seam& mark, double) { host += mark.before.host; });
  const double seconds = ahead.now();

  // A host that is late by the whole body decides alone when the body ends.
  Streams behind(slowdown);
  behind.issue({0, seconds});
  run_closed(body, durations, behind, [](const Seam&, double) {});
  return {.lead = behind.now() - 2 * seconds,
          .after = {seconds + body.after.seconds, host + body.after.host}};
}

}  // namespace

TimedBlock timed(const BlockSummary& block, const Mesh& mesh, Network& network) {
  TimedBlock own{.summary = &block};
  own.durations.reserve(block.exchanges.size());
  for (const Exchange& exchange : block.exchanges) {
    own.durations.push_back(exchange_seconds(exchange, mesh, network));
  }
  const double slowdown = network.cluster().gpu.constants.overlap_slowdown;
  for (const Entry entry : every<Entry>()) {
    const BodySummary& body = block.bodies[entry];
    own.bodies[entry] = body.is_closed ? collapsed(body, own.durations, slowdown)
                                       : TimedBody{.marks = body.marks, .after = body.after};
  }
  return own;
}

EnumTable<Group, double> exposed_in(const TimedBlock& block, Entry entry, double slowdown) {
  EnumTable<Group, double> exposed;
  Streams ahead(slowdown);
  ahead.begin_call(0, true);
  run_closed(block.summary->bodies[entry], block.durations, ahead,
             [&](const Seam& mark, double seconds) { exposed[mark.group] += seconds; });
  return exposed;
}

}  // namespace meshwright
