#include "planner/cluster/constants.h"

#include <string>

#include "planner/base/document.h"
#include "planner/base/field.h"
#include "planner/base/presets.h"

namespace meshwright {

void read_constants(Section& section, Constants& constants) {
  const auto seconds = [](const Field& field) { return field.quantity(Dimension::seconds, 0); };
  const auto bytes = [](const Field& field) { return field.quantity(Dimension::bytes, 0); };
  const auto bandwidth = [](const Field& field) { return field.quantity(Dimension::bandwidth, 1); };
  const auto share = [](const Field& field) { return field.number(0.001, 1); };
  const auto fraction = [](const Field& field) { return field.number(0, 1); };
  const auto amount = [](const Field& field) { return field.number(0, 1e6); };
#define MESHWRIGHT_READ(name, kind) assign(constants.name, kind(section[#name]));
  MESHWRIGHT_CONSTANTS(MESHWRIGHT_READ)
#undef MESHWRIGHT_READ
}

const Constants& usual_constants() {
  static const Constants usual = [] {
    Findings findings;
    Section section({parse_document(std::string(constants_text())), "", 0, findings});
    Constants constants{};
    read_constants(section, constants);
    section.reject_unknown_keys();
    throw_if_errors(findings.diagnostics);
    return constants;
  }();
  return usual;
}

}  // namespace meshwright
