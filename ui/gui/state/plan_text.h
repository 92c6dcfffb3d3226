#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

// The explorer edits a plan as its text, so it keeps the keys that no panel knows. Each function
// throws a `Failure` if the text is no YAML mapping.
namespace meshwright::gui {

/// Values as one would type them on a line, by `section` and by `section.key`.
using Keys = std::map<std::string, std::string, std::less<>>;

Keys keys_of(const std::string& text);

/// Such keys with their new values, in order. An empty value removes its key.
using Changes = std::vector<std::pair<std::string, std::string>>;

/// The rest of the text keeps its form, and every comment stays.
std::string with_changes(const std::string& text, const Changes& changes);

/// What to write to `file`, for a text whose paths are relative to `folder`: they are made relative
/// to the file, and a `.json` file gets JSON.
std::string text_for_file(const std::string& text, const std::filesystem::path& folder,
                          const std::filesystem::path& file);

}  // namespace meshwright::gui
