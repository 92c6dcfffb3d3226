#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "planner/base/field.h"

// What is common to the JSON files of transformers and diffusers.
namespace meshwright {

/// Hands `read` the parsed file, and reports what it finds or throws on `field`, which named the
/// file. Returns whether there was no error. An infinite number is the scalar `Infinity`, however
/// the file spells it.
bool read_config_file(const Field& field, const std::filesystem::path& path,
                      const std::function<void(const YAML::Node&, Findings&)>& read);

/// diffusers names the class, and transformers the type.
Field type_key(Section& config);

/// The first of `architectures`, or nothing.
std::string class_named_in(Section& config);

/// Refuses the config's architecture by name. `known` are those that could be in its place, and
/// `head` is its class if the config is not what says so.
void refuse_architecture(Section& config, std::span<const std::string_view> known,
                         std::string_view otherwise, std::string head = "");

}  // namespace meshwright
