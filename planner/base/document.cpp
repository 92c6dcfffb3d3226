#include "planner/base/document.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>

#include "planner/base/diagnostic.h"
#include "planner/base/encoding.h"
#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"

namespace meshwright {
namespace {

[[noreturn]] void reject_document(std::string rule, std::string message, std::string help,
                                  int line) {
  throw Failure(Diagnostic{.rule = std::move(rule),
                           .message = std::move(message),
                           .help = std::move(help),
                           .line = line});
}

/// Goes through the text without building it, and refuses what would exhaust memory.
class Screen : public YAML::EventHandler {
 public:
  /// yaml-cpp 0.8 does not consume a comma that stands where a document could begin, so `LoadAll`
  /// returns empty documents for ever. Such a document starts where the last one did.
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(document_start_, mark.pos) != mark.pos) return;
    reject_document("input.syntax",
                    "this is not valid YAML or JSON: a comma stands outside any list", "remove it",
                    mark.line + 1);
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t anchor) override { leaf(anchor, 1); }
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t anchor,
                const std::string& value) override {
    leaf(anchor, 1 + std::ssize(value));
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    bytes_ += anchored_bytes_[anchor];
    if (bytes_ <= limits::kExpandedBytes) return;
    reject_document("input.limit",
                    fmt::format("its aliases make this file larger than {}",
                                format_quantity(limits::kExpandedBytes, Dimension::bytes)),
                    "look for aliases of aliases", mark.line + 1);
  }
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(anchor);
  }
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  void leaf(YAML::anchor_t anchor, int64_t bytes) { bytes_ += anchored_bytes_[anchor] = bytes; }
  void open(YAML::anchor_t anchor) { open_.emplace_back(anchor, bytes_++); }
  void close() {
    anchored_bytes_[open_.back().first] = bytes_ - open_.back().second;
    open_.pop_back();
  }

  int document_start_ = -1;
  int64_t bytes_ = 0;  ///< So far, with aliases written out.
  std::map<YAML::anchor_t, int64_t> anchored_bytes_;
  std::vector<std::pair<YAML::anchor_t, int64_t>> open_;
};

void screen(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (Screen handler; parser.HandleNextDocument(handler);) {
  }
}

/// JSON escapes a character past U+FFFF as two surrogates, which yaml-cpp refuses.
std::string with_surrogates_joined(const std::string& text) {
  constexpr size_t kPair = std::string_view(R"(\ud83d\ude00)").size();
  if (!nlohmann::json::accept(text)) return text;
  std::string joined;
  for (size_t at = 0; at < text.size();) {
    const std::string part = text.substr(at, text[at] == '\\' ? kPair : 1);
    const bool is_pair = part.size() == kPair && part[1] == 'u' &&
                         lower_case(part.substr(2, 2)) >= "d8" &&
                         lower_case(part.substr(2, 2)) < "dc";
    const size_t length = is_pair ? kPair : text[at] == '\\' ? 2 : 1;
    joined += is_pair ? nlohmann::json::parse('"' + part + '"').get<std::string>()
                      : part.substr(0, length);
    at += length;
  }
  return joined;
}

/// The parser's messages name its own state. What an editor does not show, or a paste brought
/// along, is the likelier cause, and it stands on the line that fails or on the one before.
std::string help_for_syntax(const std::string& text, int line) {
  std::istringstream stream(text);
  std::string previous;
  std::string current;
  for (int read = 0; read < line && stream; ++read) {
    previous = std::exchange(current, {});
    std::getline(stream, current);
  }
  const std::string near = fmt::format("\n{}\n{}", previous, current);
  const auto has = [&](std::string_view part) { return near.find(part) != std::string::npos; };
  if (has("\u00a0")) return "replace the no-break space on this line or the one above with a space";
  if (has("\n//") || has("  //")) return "begin a comment with `#`";
  if (has("```")) return "remove the Markdown fence (```)";
  if (has("\n\t")) return "indent with spaces, not tabs";
  return "check the brackets, quotes and indentation at or above this line";
}

}  // namespace

std::string tidied(std::string text) {
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of("\r\n", start), text.size());
    if (text[end] == '\r' && text[end + 1] != '\n') text[end] = '\n';
    const size_t first = std::min(text.find_first_not_of(" \t", start), end);
    if (first == end || text[first] == '#') text.replace(start, first - start, first - start, ' ');
  }
  return text;
}

std::vector<YAML::Node> parse_documents(const std::string& written) {
  std::string text = tidied(decode_text(written));
  if (text.find('\0') != std::string::npos) {
    reject_document("input.syntax", "the file holds zero bytes, so it is not text",
                    "save it as UTF-8, or as UTF-16 with a byte-order mark", 0);
  }
  text = with_surrogates_joined(text);
  std::vector<YAML::Node> documents;
  try {
    screen(text);
    documents = YAML::LoadAll(text);
  } catch (const YAML::DeepRecursion& error) {
    reject_document("input.limit", "the file is nested too deeply",
                    "a plan needs four levels; look for unclosed brackets", error.mark.line + 1);
  } catch (const YAML::Exception& error) {
    reject_document("input.syntax", fmt::format("this is not valid YAML or JSON: {}", error.msg),
                    help_for_syntax(text, error.mark.line + 1), error.mark.line + 1);
  }
  std::vector<YAML::Node> filled;
  std::ranges::copy_if(documents, std::back_inserter(filled),
                       [](const YAML::Node& node) { return !node.IsNull(); });
  return filled;
}

YAML::Node parse_document(const std::string& written) {
  const std::vector<YAML::Node> filled = parse_documents(written);
  if (filled.empty()) {
    reject_document("input.empty", "the file is empty",
                    "a plan starts with a line such as `layout: {dp: 4, tp: 2}`", 0);
  }
  if (filled.size() > 1) {
    reject_document("input.syntax", "the file holds more than one YAML document",
                    "put each plan in a file of its own; if this is one plan, indent its "
                    "top-level keys alike",
                    filled[1].Mark().line + 1);
  }
  if (!filled[0].IsMap()) {
    reject_document("input.type", "the file must be a mapping of keys to values",
                    "write `key: value`, with a space after the colon", filled[0].Mark().line + 1);
  }
  return filled[0];
}

}  // namespace meshwright
