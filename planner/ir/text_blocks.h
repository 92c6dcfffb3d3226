#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "planner/base/limits.h"
#include "planner/ir/text_fields.h"
#include "planner/ir/text_tokens.h"

namespace meshwright::text_form {

/// The part of the parser that reads blocks, and the fields of any struct.
class BlockReader {
 public:
  BlockReader(Tokens& tokens, const Mesh& mesh) : tokens_(tokens), mesh_(mesh) {}

  /// From now on the text may name it. False if its name is taken.
  bool declare(std::string_view name, Group group) { return groups_.emplace(name, group).second; }
  Group group();

  /// From its name in quotes to its closing brace.
  Block named_block();
  /// A forward body in braces.
  Block flat_block();

  template <class Enum>
  Enum choice(std::string_view what) {
    return static_cast<Enum>(tokens_.one_of(kNames<Enum>, what));
  }

  /// `{name = value, ...}`. Fields that are left out stay as they are.
  template <class T>
  void fields(T& value) {
    std::vector<std::string_view> known;
    for_each_field(value, [&](std::string_view name, auto&, auto&) { known.push_back(name); });
    tokens_.list("{", "}", [&] {
      const std::string_view written = known[tokens_.one_of(known, "a field that belongs here")];
      tokens_.expect("=");
      for_each_field(value, [&](std::string_view name, auto& field, auto&) {
        if (name == written) this->read(field);
      });
    });
  }

  void read(bool& value) { value = tokens_.one_of(names("false", "true"), "true or false") == 1; }
  void read(double& value) { value = tokens_.number(); }
  void read(std::string& value) { value = tokens_.quoted(); }
  void read(Group& value) { value = group(); }
  void read(LocalInt& value) { value = local_int(-limits::kProgramInteger); }

  template <class T>
  void read(std::optional<T>& value) {
    read(value.emplace(T{}));
  }

  template <class Enum>
  void read(EnumTable<Enum, bool>& set) {
    tokens_.list("[", "]", [&] { set[choice<Enum>("a name that belongs here")] = true; });
  }

  template <class T, size_t kSize>
  void read(std::array<T, kSize>& values) {
    for (size_t i = 0; i < kSize; ++i) {
      tokens_.expect(i == 0 ? "[" : ",");
      read(values[i]);
    }
    tokens_.expect("]");
  }

  template <class T>
  void read(T& value) {
    value = T{};
    if constexpr (std::is_enum_v<T>) {
      value = choice<T>("a name that belongs here");
    } else if constexpr (std::is_integral_v<T>) {
      using Range = std::numeric_limits<T>;
      value =
          static_cast<T>(tokens_.integer(std::max<int64_t>(Range::min(), -limits::kProgramInteger),
                                         std::min<int64_t>(Range::max(), limits::kProgramInteger)));
    } else if constexpr (HasFields<T>) {
      fields(value);
    } else {
      tokens_.list("[", "]", [&] { this->read(value.emplace_back()); });
    }
  }

 private:
  LocalInt local_int(int64_t least);
  Size size();
  ValueId value(bool may_declare);
  void statement(Body* body);
  std::string defect_in_order(const Op& op);
  void attributes(Op& op);
  Block finish();

  Tokens& tokens_;
  const Mesh& mesh_;
  std::map<std::string_view, Group> groups_{{"world", Group::world}, {"host", Group::host}};
  int64_t values_ = 0;  ///< Of all blocks.

  // Of the block that is being read.
  Block block_;
  std::map<std::string_view, ValueId> ids_;
  std::vector<bool> is_declared_;
  std::map<ValueId, ValueIds> started_;  ///< The operands of communication ops, by their handles.
  std::set<ValueId> allocated_;
};

}  // namespace meshwright::text_form
