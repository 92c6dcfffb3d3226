#include "planner/base/quantity.h"

#include <catch2/catch_test_macros.hpp>

namespace meshwright {
namespace {

using enum Dimension;

TEST_CASE("quantities are read in bytes, FLOPs and seconds") {
  CHECK(parse_quantity("75GiB", bytes) == 75 * 0x1p30);
  CHECK(parse_quantity("80 GB", bytes) == 80e9);
  CHECK(parse_quantity("400GB/s", bandwidth) == 400e9);
  CHECK(parse_quantity("400Gb/s", bandwidth) == 50e9);
  CHECK(parse_quantity("989TFLOP/s", flops) == 989e12);
  CHECK(parse_quantity("250ms", seconds) == 0.25);
  CHECK(parse_quantity("0", bytes) == 0);

  CHECK_FALSE(parse_quantity("400", bandwidth));
  CHECK_FALSE(parse_quantity("400gb/s", bandwidth));
  CHECK_FALSE(parse_quantity("20ms", bytes));
  CHECK_FALSE(parse_quantity("GiB", bytes));
  CHECK_FALSE(parse_quantity("1e308TB", bytes));
}

TEST_CASE("a number is finite and has nothing after it") {
  CHECK(parse_number("4_096") == 4096);
  CHECK(parse_number("1e-5") == 1e-5);
  CHECK_FALSE(parse_number(""));
  CHECK_FALSE(parse_number("4k"));
  CHECK_FALSE(parse_number("inf"));
  CHECK_FALSE(parse_number("nan"));
}

TEST_CASE("quantities are printed to three digits") {
  CHECK(format_quantity(1.5 * 0x1p30, bytes) == "1.50 GiB");
  CHECK(format_quantity(512, bytes) == "512 B");
  CHECK(format_quantity(0.02, seconds) == "20.0 ms");
  CHECK(format_quantity(9.999, seconds) == "10.0 s");
  CHECK(format_count(1, "rank") == "1 rank");
  CHECK(format_count(1024, "rank") == "1,024 ranks");
}

}  // namespace
}  // namespace meshwright
