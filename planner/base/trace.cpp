#include "planner/base/trace.h"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

namespace meshwright {
namespace {

/// The format counts in microseconds, and viewers in whole nanoseconds.
double microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

nlohmann::json label(std::string_view what, Rank rank, size_t thread, std::string_view name) {
  return {{"ph", "M"}, {"name", what}, {"pid", rank}, {"tid", thread}, {"args", {{"name", name}}}};
}

/// Viewers drop spans that overlap on one thread, as ops in flight on one stream do. So each takes
/// the first of its stream's threads that is free.
void add_spans(Rank rank, std::vector<TraceSpan> spans, nlohmann::json& events) {
  struct Thread {
    std::string stream;
    double free_at = 0;
  };
  std::vector<Thread> threads;
  std::ranges::stable_sort(spans, {}, &TraceSpan::begin);
  for (const TraceSpan& span : spans) {
    auto thread = std::ranges::find_if(threads, [&](const Thread& each) {
      return each.stream == span.stream && each.free_at <= span.begin;
    });
    if (thread == threads.end()) {
      thread = threads.insert(thread, {span.stream});
      events.push_back(label("thread_name", rank, threads.size(), span.stream));
    }
    thread->free_at = span.end;
    events.push_back({{"ph", "X"},
                      {"name", span.name},
                      {"cat", span.stream},
                      {"pid", rank},
                      {"tid", thread - threads.begin() + 1},
                      {"ts", microseconds(span.begin)},
                      {"dur", microseconds(span.end - span.begin)},
                      {"args", {{"op", span.detail}}}});
  }
}

}  // namespace

std::string chrome_trace(std::span<const RankTrace> ranks) {
  nlohmann::json events = nlohmann::json::array();
  for (const RankTrace& trace : ranks) {
    events.push_back(label("process_name", trace.rank, 0, trace.name));
    add_spans(trace.rank, trace.spans, events);
    for (const auto& [seconds, bytes] : trace.memory) {
      events.push_back({{"ph", "C"},
                        {"name", "allocated"},
                        {"pid", trace.rank},
                        {"ts", microseconds(seconds)},
                        {"args", {{"bytes", bytes}}}});
    }
  }
  const nlohmann::json file{
      {"displayTimeUnit", "ms"}, {"producer", "meshwright"}, {"traceEvents", std::move(events)}};
  return file.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace meshwright
