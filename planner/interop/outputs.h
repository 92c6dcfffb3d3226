#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

// What an output may replace. Every command and the explorer ask here before they write.
namespace meshwright {

enum class OutputKind : uint8_t {
  plan,
  page,
  trace,
  run,
  profile,
  exported,    ///< What `export --to` writes.
  job,         ///< A user's own script or config, as `export --into` writes it.
  checkpoint,  ///< A folder.
  image,
  frames,  ///< The explorer's log.
};

/// Whether `--force` is given. With `none` there is no such flag to suggest.
enum class Force : uint8_t { off, on, none };

struct OutputPath {
  std::filesystem::path path;  ///< Empty if this output was not asked for.
  OutputKind kind;
  std::filesystem::path rewrites;  ///< The file that it is a new version of, and so may replace.
};

/// Throws a `Failure` if an output cannot be written, or would replace another output or a file in
/// `read`. Without `force`, also if it would replace a file that is read-only or of another kind.
void check_outputs(std::span<const OutputPath> outputs, std::span<const std::filesystem::path> read,
                   Force force);

/// An export looks like any script or config, so its file ends in a comment with a checksum. One
/// that the user has edited is then theirs.
std::string with_export_mark(const std::string& text);

/// The `producer` in the metadata of a safetensors file that `check --save` wrote.
inline constexpr std::string_view kTensorProducer = "meshwright";

}  // namespace meshwright
