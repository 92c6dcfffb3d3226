#include "ui/commands/output.h"

#include <algorithm>
#include <cmath>

#include "ui/commands/diagnostic_text.h"

namespace meshwright::cli {

bool fails(const Diagnostic& diagnostic, bool strict) {
  return strict || diagnostic.severity == Severity::error;
}

int exit_status(const Diagnostics& diagnostics, bool strict) {
  int status = 0;
  for (const Diagnostic& diagnostic : diagnostics) {
    if (!fails(diagnostic, strict)) continue;
    status = std::max(status, area(diagnostic) == "input" ? 2 : 1);
  }
  return status;
}

int exit_status(const Output& output, bool strict) {
  return std::max(exit_status(output.diagnostics, strict),
                  exit_status(output.second.diagnostics, strict));
}

Json diagnostics_json(const Diagnostics& diagnostics) {
  Json all = Json::array();
  for (const Diagnostic& diagnostic : diagnostics) {
    Json sites = Json::array();
    for (const auto& [file, line, ranks] : diagnostic.sites) {
      sites.push_back({{"file", file}, {"line", line}, {"ranks", ranks}});
    }
    all.push_back({{"rule", diagnostic.rule},
                   {"severity", name_of(diagnostic.severity)},
                   {"message", diagnostic.message},
                   {"effect", effect_of(diagnostic)},
                   {"help", diagnostic.help},
                   {"line", diagnostic.line > 0 ? Json(diagnostic.line) : Json()},
                   {"ranks", diagnostic.ranks},
                   {"sites", sites}});
  }
  return all;
}

std::string as_json(const Output& output, std::string_view file, bool strict) {
  Json json{{"file", file}, {"ok", exit_status(output, strict) == 0}};
  if (output.is_anonymous) json.erase("file");
  json.update(output.json);
  json["diagnostics"] = diagnostics_json(output.diagnostics);
  for (Json& each : diagnostics_json(output.second.diagnostics)) {
    each["file"] = output.second.name;
    json["diagnostics"].push_back(each);
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json whole(double value) {
  return std::abs(value) < 0x1p63 ? Json(std::llround(value)) : Json(value);
}

}  // namespace meshwright::cli
