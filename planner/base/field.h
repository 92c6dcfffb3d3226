#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <yaml-cpp/yaml.h>

#include "planner/base/diagnostic.h"
#include "planner/base/enum_table.h"
#include "planner/base/quantity.h"

namespace meshwright {

/// What a reader wants a value to be. The schema is made from these.
struct Ask {
  enum Kind : uint8_t { text, boolean, integer, number, quantity, choice, list, key };
  Kind kind;
  std::vector<std::string> words;  ///< The choices, the key, or an example of the quantity.
  double least = 0;
  double most = 0;
};

/// What reading one document has found so far.
struct Findings {
  Diagnostics diagnostics;
  KeyLines lines;
  /// The section in which each key was asked for, written or not. Empty for the top level.
  std::multimap<std::string, std::string, std::less<>> homes;
  std::function<void(const YAML::Node&, const Ask&)> observer;
};

/// Points each unknown key that is known in another section to that section.
void redirect_misplaced_keys(Findings& findings);

/// One value of a document. A conversion that fails reports why and gives nothing, so that
/// reading goes on and the user sees all faults at once. An absent or null value gives nothing
/// and reports nothing.
class Field {
 public:
  Field(const YAML::Node& node, std::string key, int line, Findings& findings);

  explicit operator bool() const { return !node_.IsNull(); }
  [[nodiscard]] bool is_mapping() const { return node_.IsMap(); }
  [[nodiscard]] bool is_list() const { return node_.IsSequence(); }
  /// Whether the value is `off`, `no` or `false`.
  [[nodiscard]] bool is_off() const { return !node_.as<bool>(true); }
  [[nodiscard]] bool is_on() const { return node_.as<bool>(false); }
  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] int line() const { return line_; }

  [[nodiscard]] std::string as_yaml() const { return YAML::Dump(node_); }
  /// The same value, for a reader whose faults another one reports.
  [[nodiscard]] Field reporting_to(Findings& findings) const {
    return {node_, key_, line_, findings};
  }

  /// The characters of a single value, as they are. `text` is for a word or a path.
  [[nodiscard]] std::optional<std::string> scalar() const;
  [[nodiscard]] std::optional<std::string> text() const;
  [[nodiscard]] std::optional<bool> boolean() const;
  [[nodiscard]] std::optional<int64_t> integer(int64_t least, int64_t most) const;
  [[nodiscard]] std::optional<double> number(double least, double most) const;
  [[nodiscard]] std::optional<double> quantity(Dimension dimension, double least) const;
  [[nodiscard]] std::optional<std::vector<Field>> list() const;
  /// Like `list`, but a single value is a list of one.
  [[nodiscard]] std::optional<std::vector<Field>> one_or_more() const;

  /// The index of the value in `built`, whatever its case. One in `planned` is refused as such.
  [[nodiscard]] std::optional<size_t> choice(std::span<const std::string_view> built,
                                             std::span<const std::string_view> planned = {}) const;

  /// Reports an error on this value's line. Throws a `Failure` once there are too many.
  void reject(std::string rule, std::string message, std::string help) const;
  void warn(std::string rule, std::string message, std::string help) const;

 private:
  friend class Section;

  void tell(const Ask& ask) const;
  [[nodiscard]] std::optional<std::string> word() const;
  [[nodiscard]] bool require_scalar() const;
  [[nodiscard]] std::string shown() const;
  void reject_type(std::string_view wanted, std::string help) const;

  // Const because assigning to a YAML::Node overwrites the document that it points into.
  const YAML::Node node_;
  std::string key_;
  int line_;
  Findings* findings_;
};

/// A mapping with its merge keys (`<<`) applied. It remembers which keys were asked for, so the
/// reader itself is the list of known keys.
class Section {
 public:
  explicit Section(const Field& field);

  /// `key` must outlive the section.
  Field operator[](std::string_view key);

  /// Like `[]`, but reports a missing key. `example` is a value that it could have.
  Field required(std::string_view key, std::string_view example);

  /// Reports each key that nobody asked for.
  void reject_unknown_keys() const;

 private:
  /// Adds the keys that are not there yet, and returns what the mapping merges.
  std::vector<YAML::Node> collect(const YAML::Node& mapping);
  [[nodiscard]] std::string path(std::string_view key) const;

  Field self_;
  std::map<std::string, Field, std::less<>> entries_;
  std::vector<std::string_view> known_;
};

/// Overwrites `target` if there is a value.
template <class T, class U>
void assign(T& target, const std::optional<U>& value) {
  if (value) target = static_cast<T>(*value);
}

}  // namespace meshwright
