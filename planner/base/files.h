#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "planner/base/limits.h"

namespace meshwright {

/// The bytes of an input file. Throws a `Failure` if it cannot be read or is past the size limit.
std::string read_file(const std::filesystem::path& path, int64_t limit = limits::kFileBytes);

/// The same, decoded.
std::string read_text(const std::filesystem::path& path, int64_t limit = limits::kFileBytes);

/// `read_file` for a name on the command line, where `-` is standard input.
std::string read_input(const std::string& name);

/// While it lives, notes each file that those three read on this thread, so that no output takes
/// the place of one, whichever reader was led to it.
class FilesRead {
 public:
  FilesRead();
  FilesRead(const FilesRead&) = delete;
  FilesRead& operator=(const FilesRead&) = delete;
  ~FilesRead();

  [[nodiscard]] const std::vector<std::filesystem::path>& paths() const { return paths_; }

 private:
  std::vector<std::filesystem::path> paths_;
  std::vector<std::filesystem::path>* outer_;
};

/// The first bytes of a regular file, as text, by which to tell its kind. Empty if it has none or
/// cannot be read.
std::string head_of_file(const std::filesystem::path& path, int64_t bytes = int64_t{1} << 16);

/// Where Meshwright's libraries are, with the modules, the rank program and the recorder.
std::filesystem::path library_folder();

struct OutputFile {
  std::filesystem::path path;
  std::string contents;
  std::filesystem::path permissions_from;  ///< For a new file that is a copy of this one.
};

/// Writes each file beside its target, and renames them into place once all are whole: a full
/// disk or a crash leaves the old files as they were. Makes missing folders. Throws a `Failure`.
void write_files(std::span<const OutputFile> files);

/// Throws the `Failure` that `write_file` would, as far as that can be known, and leaves nothing.
void try_writing(const std::filesystem::path& path);

void write_file(const std::filesystem::path& path, std::string contents);

}  // namespace meshwright
