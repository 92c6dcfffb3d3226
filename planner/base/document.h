#pragma once

#include <string>
#include <vector>

#include <yaml-cpp/yaml.h>

namespace meshwright {

/// The same lines without what YAML refuses and nobody can see: a CR as the only line end, and tabs
/// on a line that is otherwise blank or a comment.
std::string tidied(std::string text);

/// Those that are not empty. Throws a `Failure` if the text is no YAML.
std::vector<YAML::Node> parse_documents(const std::string& written);

/// Parses YAML text that must hold one mapping. Throws a `Failure` otherwise.
YAML::Node parse_document(const std::string& written);

}  // namespace meshwright
