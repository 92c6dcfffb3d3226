#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/base/spelling.h"
#include "planner/ir/rank_classes.h"
#include "planner/ir/text.h"
#include "planner/ir/text_blocks.h"

namespace meshwright {
namespace text_form {
namespace {

/// Whether the dimensions cut `count` places into whole groups, with none in two.
bool tiles(std::vector<Grouping::Dim> dims, int64_t count) {
  std::ranges::sort(dims, {}, &Grouping::Dim::stride);
  int64_t span = 1;
  for (const auto [size, stride] : dims) {
    if (stride % span != 0) return false;
    span = size * stride;
  }
  return count % span == 0;
}

class Parser {
 public:
  explicit Parser(std::string_view text)
      : tokens_(text), program_{Mesh(read_header(tokens_))}, reader_(tokens_, program_.mesh) {}

  Program parse() {
    constexpr auto kStatements = names("group", "pacing", "block", "code", "role");
    constexpr std::array kReaders{&Parser::group, &Parser::pacing, &Parser::block, &Parser::code,
                                  &Parser::role};
    while (!tokens_.peek().empty()) (this->*kReaders[tokens_.one_of(kStatements, "a statement")])();
    has_role_.resize(program_.mesh[program_.roles_over].size());
    if (const auto idle = std::ranges::find(has_role_, false); idle != has_role_.end()) {
      refuse(fmt::format("member {} of {} has no role", idle - has_role_.begin(),
                         program_.mesh.name(program_.roles_over)),
             "give it one, which may be empty: `role [3] {}`");
    }
    require_few_ops();
    return std::move(program_);
  }

 private:
  static int64_t read_header(Tokens& tokens) {
    tokens.expect("program");
    tokens.expect("ranks");
    return tokens.integer(1, limits::kRanks);
  }

  [[noreturn]] void refuse(std::string message, std::string help) const {
    tokens_.fail("input.value", std::move(message), std::move(help));
  }

  void require_at_most(int64_t count, int64_t most, std::string_view what) const {
    if (count <= most) return;
    tokens_.fail("input.limit",
                 fmt::format("a program has at most {} {}", format_count(most), what),
                 "docs/program.md lists the limits");
  }

  void require_few_ops() const {
    const RankClasses classes(program_);
    require_at_most(classes.size(), limits::kRankClasses, "ranks that differ");
    int64_t ops = 0;
    for (int32_t index = 0; index < classes.size(); ++index) {
      const RoleCode& code = *classes.role(index).code;
      ops += std::ssize(code.units);
      for (const Call& call : classes.role(index).schedule) {
        for (const auto [unit, entry] : code.chunks[call.chunk][call.phase]) {
          ops += 1 + std::ssize(code.units[unit].block->bodies[entry]);
        }
        require_at_most(++ops, limits::kProgramOps, "ops in a step");
      }
    }
  }

  /// `[0, 4..7]`, each of which it marks in `taken`.
  std::vector<int64_t> members(std::vector<bool>& taken) {
    std::vector<int64_t> all;
    const int64_t most = std::ssize(taken) - 1;
    tokens_.list("[", "]", [&] {
      const int64_t first = tokens_.integer(0, most);
      const int64_t last = tokens_.accept("..") ? tokens_.integer(first, most) : first;
      for (int64_t member = first; member <= last; ++member) {
        if (taken[member]) refuse(fmt::format("{} is listed twice", member), "list it once");
        taken[member] = true;
        all.push_back(member);
      }
    });
    if (all.empty()) refuse("this list is empty", "list a rank");
    return all;
  }

  Grouping lists() {
    const int64_t world = program_.mesh.world_size();
    require_at_most(listed_ += world, limits::kListedRanks, "listed groups × ranks");
    std::vector<bool> taken(world);
    RankLists all;
    while (tokens_.peek() == "[") {
      all.push_back(members(taken));
      if (all.back().size() != all.front().size()) {
        refuse("the lists of one group differ in length", "give each length a group of its own");
      }
    }
    return listed_grouping(all, world);
  }

  Grouping strides() {
    const int64_t world = program_.mesh.world_size();
    const auto dim = [&] {
      const int64_t size = tokens_.integer(1, world);
      tokens_.expect(":");
      return Grouping::Dim{size, tokens_.integer(1, world)};
    };
    std::vector dims{dim()};
    while (tokens_.accept("*")) dims.push_back(dim());
    std::erase_if(dims, [](const Grouping::Dim& each) { return each.size == 1; });
    require_at_most(std::ssize(dims), kCount<Axis>, "strides in a group");
    Grouping grouping;
    if (tokens_.accept("without")) grouping.skipped = dim();
    if (!tiles({grouping.skipped}, world) || !tiles(dims, world / grouping.skipped.size)) {
      refuse(fmt::format("these strides do not divide {} into groups", format_count(world, "rank")),
             "each `size:stride` must span a divisor of the next stride, and of the ranks");
    }
    for (const Grouping::Dim& each : dims) grouping.dims.push_back(each);
    return grouping;
  }

  void group() {
    const std::string_view name = tokens_.word();
    require_at_most(++groups_, limits::kProgramGroups, "groups");
    tokens_.expect("=");
    const Group defined = program_.mesh.define(name, tokens_.peek() == "[" ? lists() : strides());
    if (!reader_.declare(name, defined)) {
      refuse(fmt::format("there is a group {} already", quote(name)), "choose another name");
    }
  }

  void pacing() { reader_.fields(program_.pacing[reader_.choice<Phase>("a phase")]); }

  template <class T>
  using Named = std::map<std::string_view, std::shared_ptr<const T>>;

  template <class T>
  std::shared_ptr<const T>& new_name(Named<T>& named) {
    const auto [entry, is_new] = named.try_emplace(tokens_.word());
    if (!is_new) refuse(fmt::format("{} is taken", quote(entry->first)), "choose another name");
    return entry->second;
  }

  template <class T>
  std::shared_ptr<const T> known_name(const Named<T>& named, std::string_view what) {
    const std::string_view name = tokens_.word();
    if (!named.contains(name)) {
      refuse(fmt::format("there is no {} {}", what, quote(name)), "define it before it is used");
    }
    return named.at(name);
  }

  void block() {
    auto& named = new_name(blocks_);
    named = std::make_shared<const Block>(reader_.named_block());
  }

  Unit unit(int64_t number) {
    tokens_.integer(number, number);
    tokens_.expect("=");
    Unit unit{known_name(blocks_, "block")};
    if (tokens_.peek() == "{") reader_.fields(unit);
    for (const Value& value : unit.block->values) {
      if (value.scope == Scope::linked &&
          (value.link.index < 0 || value.link.index >= std::ssize(unit.links))) {
        refuse(fmt::format("this unit has no link {}, which its block uses", value.link.index),
               "list a unit in `links` for each");
      }
    }
    return unit;
  }

  Chunk chunk(int64_t units) {
    Chunk chunk;
    tokens_.expect("{");
    while (!tokens_.accept("}")) {
      Routine& routine = chunk[reader_.choice<Phase>("a phase")];
      tokens_.expect("=");
      tokens_.list("[", "]", [&] {
        const auto entry = reader_.choice<Entry>("the name of a body");
        routine.push_back({static_cast<int32_t>(tokens_.integer(0, units - 1)), entry});
      });
    }
    return chunk;
  }

  void code() {
    auto& named = new_name(codes_);
    RoleCode code;
    tokens_.expect("{");
    while (tokens_.accept("unit")) code.units.push_back(unit(std::ssize(code.units)));
    while (tokens_.accept("chunk")) code.chunks.push_back(chunk(std::ssize(code.units)));
    tokens_.expect("}");
    const auto is_placed = [&](const Unit& each) {
      return each.chunk >= 0 && each.chunk < std::ssize(code.chunks) &&
             std::ranges::all_of(
                 each.links,
                 [&](int32_t link) { return link >= 0 && link < std::ssize(code.units); });
    };
    if (code.units.empty() || !std::ranges::all_of(code.units, is_placed)) {
      refuse("this code has no unit, or a unit names a chunk or a link that is not there",
             "number its units and its chunks from 0");
    }
    named = std::make_shared<const RoleCode>(std::move(code));
  }

  void role() {
    const Group over = tokens_.peek() == "[" ? Group::world : reader_.group();
    if (program_.roles.empty()) program_.roles_over = over;
    if (over != program_.roles_over || !program_.mesh[over].has_every_rank()) {
      refuse("the roles are not all over one group that has every rank",
             "list their ranks, as in `role [0, 1]`");
    }
    has_role_.resize(program_.mesh[over].size());
    Role role{members(has_role_)};
    std::ranges::sort(role.members);
    if (!tokens_.accept("runs")) {
      program_.roles.push_back(flat_role(std::move(role.members), reader_.flat_block()));
      return;
    }
    role.code = known_name(codes_, "code");
    if (tokens_.accept("from")) {
      tokens_.expect("layers");
      reader_.read(role.first_layers);
    }
    const int64_t chunks = std::ssize(role.code->chunks);
    role.first_layers.resize(chunks);
    tokens_.list("[", "]", [&] {
      Call& call = role.schedule.emplace_back(Call{reader_.choice<Phase>("a phase")});
      call.micro_batch = static_cast<int32_t>(tokens_.integer(0, limits::kStageMicroBatches));
      if (tokens_.accept("of")) call.chunk = static_cast<int32_t>(tokens_.integer(0, chunks - 1));
    });
    program_.roles.push_back(std::move(role));
  }

  Tokens tokens_;
  Program program_;
  BlockReader reader_;
  Named<Block> blocks_;
  Named<RoleCode> codes_;
  std::vector<bool> has_role_;
  int64_t groups_ = 0;
  int64_t listed_ = 0;
};

}  // namespace
}  // namespace text_form

bool is_program_text(std::string_view text) {
  text_form::Tokens tokens(text);
  return tokens.accept("program") && tokens.accept("ranks");
}

Program parse_program(std::string_view text) { return text_form::Parser(text).parse(); }

}  // namespace meshwright
