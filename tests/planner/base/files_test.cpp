#include "planner/base/files.h"

#include <filesystem>
#include <set>

#include <catch2/catch_test_macros.hpp>

#include "planner/base/limits.h"
#include "tests/in_folder.h"
#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

TEST_CASE_METHOD(InFolder, "writing makes missing folders") {
  write_file(path("a/b/plan.yaml"), "new");
  CHECK(read_file(path("a/b/plan.yaml")) == "new");
}

TEST_CASE_METHOD(InFolder, "replacing a file keeps its permissions and the links to it") {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  write_file(path("plan"), "old and longer");
  fs::permissions(path("plan"), kPrivate);
  fs::create_symlink("plan", path("link"));

  write_file(path("link"), "new");
  CHECK(read_file(path("plan")) == "new");
  CHECK(fs::is_symlink(path("link")));
  CHECK(fs::status(path("plan")).permissions() == kPrivate);
  CHECK(listing() == std::set<std::string>{"link", "plan"});
}

TEST_CASE_METHOD(InFolder, "if one file cannot be written, none changes") {
  write_file(path("first"), "old");
  const std::vector<OutputFile> files{
      {path("first"), "new"}, {path("second"), "new"}, {path("first/is_no_folder"), "new"}};
  CHECK(rules_of(failure_of([&] { write_files(files); })) == Strings{"input.file"});
  CHECK(read_file(path("first")) == "old");
  CHECK(listing() == std::set<std::string>{"first"});
}

TEST_CASE_METHOD(InFolder, "only a file within the size limit is read") {
  write_file(path("largest"), std::string(limits::kFileBytes, '#'));
  write_file(path("larger"), std::string(limits::kFileBytes + 1, '#'));
  CHECK(read_file(path("largest")).size() == limits::kFileBytes);
  CHECK(rules_of(failure_of([&] { read_file(path("larger")); })) == Strings{"input.limit"});
  CHECK(rules_of(failure_of([&] { read_file(path("absent")); })) == Strings{"input.file"});
  CHECK(rules_of(failure_of([&] { read_file(path(".")); })) == Strings{"input.file"});
}

}  // namespace
}  // namespace meshwright
