#include "planner/lower/lifetimes.h"

#include <string>

#include <catch2/catch_test_macros.hpp>
#include <fmt/ranges.h>

namespace meshwright {
namespace {

/// `take; release 0`: each op, with its inputs if it is a release or a wait.
std::string listing(const Body& body) {
  using enum OpKind;
  std::vector<std::string> lines;
  for (const Op& op : body) {
    std::string& line = lines.emplace_back(name_of(op.kind));
    if (op.kind == release || op.kind == wait)
      line += fmt::format(" {}", fmt::join(op.inputs, " "));
  }
  return fmt::to_string(fmt::join(lines, "; "));
}

TEST_CASE("a value is released after its last use, which may be in the backward pass") {
  using enum OpKind;
  Block block{.values = std::vector<Value>(4)};
  block.bodies[Entry::forward] = {{take, {}, {0}}, {add, {0, 0}, {1}}, {give, {1}}};
  block.bodies[Entry::backward] = {{take, {}, {2}}, {add, {2, 0}, {3}}, {give, {3}}};
  insert_releases(block);
  CHECK(listing(block.bodies[Entry::forward]) == "take; add; give; release 1");
  CHECK(listing(block.bodies[Entry::backward]) == "take; add; release 2 0; give; release 3");
}

TEST_CASE("an unused result is released at once, and a buffer never") {
  using enum OpKind;
  Block block{.values = {{.scope = Scope::unit}, {.scope = Scope::linked}, {}}};
  block.bodies[Entry::forward] = {{add, {0, 1}, {2}}};
  insert_releases(block);
  CHECK(listing(block.bodies[Entry::forward]) == "add; release 2");
}

TEST_CASE("a collective's buffers live until its wait") {
  using enum OpKind;
  Block block{.values = std::vector<Value>(2)};
  block.bodies[Entry::forward] = {
      {take, {}, {0}}, {all_gather, {0}, {1}, Collective{Group::tp, 2}}, {give, {1}}};
  insert_waits(block);
  insert_releases(block);
  CHECK(listing(block.bodies[Entry::forward]) ==
        "take; all_gather; wait 1 0; release 0; give; release 1");
}

TEST_CASE("a send is waited for in the next body") {
  using enum OpKind;
  Block block{.values = std::vector<Value>(2)};
  block.bodies[Entry::forward] = {{send, {0}, {}, Transfer{1, Channel::forward}}};
  block.bodies[Entry::backward] = {{send, {1}, {}, Transfer{-1, Channel::backward}}};
  insert_waits(block);
  CHECK(listing(block.bodies[Entry::forward]) == "send");
  CHECK(listing(block.bodies[Entry::backward]) == "send; wait 0");
  CHECK(listing(block.bodies[Entry::retire]) == "wait 1");
}

}  // namespace
}  // namespace meshwright
