#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>
#include <yaml-cpp/node/node.h>

// YAML as a plain tree of values, and the way back to the text that it came from.
namespace meshwright::gui {

using Tree = nlohmann::ordered_json;

/// Aliases and merges are written out. A quoted scalar stays a string.
Tree tree_of(const YAML::Node& node);

/// In flow style, and with no more quotes than it needs.
YAML::Node node_of(const Tree& tree);

std::string json_text(const Tree& tree, int indent = -1);

/// `text`, changed so that it holds `wanted`. Only the lines of the keys that differ are written
/// anew, unless aliases tie them to others or the whole is in flow style. No comment is lost.
std::string rewritten(const std::string& text, const Tree& wanted);

}  // namespace meshwright::gui
