#include "ui/gui/state/word_wrap.h"

#include <catch2/catch_test_macros.hpp>

namespace meshwright::gui {
namespace {

TEST_CASE("a line breaks between words, and never inside a number") {
  const auto fits_ten = [](std::string_view line) { return line.size() <= 10; };
  CHECK(wrap_at_spaces("norm of 0.31086 on 16,384", fits_ten) == "norm of\n0.31086 on\n16,384");
  CHECK(wrap_at_spaces("one line\nand two more", fits_ten) == "one line\nand two\nmore");
  CHECK(wrap_at_spaces("a_long_script.py at 31", fits_ten) == "a_long_script.py\nat 31");
  CHECK(wrap_at_spaces("", fits_ten).empty());
}

}  // namespace
}  // namespace meshwright::gui
