#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

// Colours that stay apart under the common kinds of colour blindness.
namespace meshwright::report {

/// 0xRRGGBB
using Rgb = uint32_t;

// Paul Tol's "light" scheme, which is made to carry black labels.
inline constexpr Rgb kBlue = 0x77AADD;
inline constexpr Rgb kOrange = 0xEE8866;
inline constexpr Rgb kYellow = 0xEEDD88;
inline constexpr Rgb kPink = 0xFFAABB;
inline constexpr Rgb kCyan = 0x99DDFF;
inline constexpr Rgb kMint = 0x44BB99;
inline constexpr Rgb kPear = 0xBBCC33;
inline constexpr Rgb kOlive = 0xAAAA00;
inline constexpr Rgb kGrey = 0xB4B8BE;

/// Okabe and Ito's vermilion, kept for what is wrong or slow.
inline constexpr Rgb kAlarm = 0xD55E00;

/// There are nine, so that the colours do not fall in step with a mesh of powers of two.
inline constexpr std::array kCategories{kBlue,   kYellow, kMint,  kPink, kPear,
                                        kOrange, kCyan,   kOlive, kGrey};

constexpr Rgb category(int64_t index) { return kCategories[index % kCategories.size()]; }

inline Rgb mix(Rgb from, Rgb to, double share) {
  Rgb mixed = 0;
  for (const int shift : {0, 8, 16}) {
    mixed |= std::lround(std::lerp(from >> shift & 0xFF, to >> shift & 0xFF, share)) << shift;
  }
  return mixed;
}

/// Viridis (van der Walt and Smith) from 0 to 1, without its darkest quarter.
inline Rgb ramp(double share) {
  constexpr std::array<Rgb, 4> kStops{0x3B528B, 0x21918C, 0x5EC962, 0xFDE725};
  const double at = std::clamp(share, 0.0, 1.0) * (kStops.size() - 1);
  const size_t stop = std::min(static_cast<size_t>(at), kStops.size() - 2);
  return mix(kStops[stop], kStops[stop + 1], at - static_cast<double>(stop));
}

/// Near black or white, whichever reads on `ground`.
constexpr Rgb ink_on(Rgb ground) {
  const Rgb luma = 299 * (ground >> 16) + 587 * (ground >> 8 & 0xFF) + 114 * (ground & 0xFF);
  return luma > 125'000 ? 0x14171C : 0xFFFFFF;
}

}  // namespace meshwright::report
