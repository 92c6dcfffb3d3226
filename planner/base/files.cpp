#include "planner/base/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "planner/base/diagnostic.h"
#include "planner/base/encoding.h"
#include "planner/base/quantity.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

/// Only root may give a file away, and others only to a group of theirs.
void keep_owner(const fs::path& old, const fs::path& replacement) {
  struct stat status{};
  if (stat(old.c_str(), &status) != 0) return;
  if (chown(replacement.c_str(), status.st_uid, status.st_gid) == 0) return;
  std::ignore = chown(replacement.c_str(), static_cast<uid_t>(-1), status.st_gid);
}

void write_bytes(const fs::path& path, const std::string& contents) {
  std::ofstream stream(path, std::ios::binary);
  stream << contents;
  stream.close();
  if (!stream) throw std::system_error(errno, std::generic_category());
}

thread_local std::vector<fs::path>* paths_read = nullptr;

std::string read_stream(std::istream& stream, const fs::path& path, int64_t limit) {
  std::string bytes;
  for (std::array<char, 1 << 16> block{}; stream && std::ssize(bytes) <= limit;) {
    stream.read(block.data(), block.size());
    bytes.append(block.data(), stream.gcount());
  }
  if (!stream && !stream.eof()) {
    throw Failure(Diagnostic{.rule = "input.file",
                             .message = fmt::format("cannot read `{}`: {}", path.string(),
                                                    std::generic_category().message(errno)),
                             .help = "check the path; one in a plan is relative to that plan"});
  }
  if (std::ssize(bytes) > limit) {
    throw Failure(Diagnostic{
        .rule = "input.limit",
        .message = fmt::format("`{}` is larger than {}", path.string(),
                               format_quantity(static_cast<double>(limit), Dimension::bytes)),
        .help = "give a plan, a config.json or a log, not weights or data"});
  }
  if (paths_read != nullptr) paths_read->push_back(path);
  return bytes;
}

fs::path temporary_for(const fs::path& target) {
  return fmt::format("{}.{}.tmp", target.string(), getpid());
}

[[noreturn]] void refuse_write(const fs::path& path, std::error_code cause) {
  throw Failure(
      Diagnostic{.rule = "input.file",
                 .message = fmt::format("cannot write `{}`: {}", path.string(), cause.message()),
                 .help = "choose a path that you can write to, on a disk with room"});
}

}  // namespace

std::string read_file(const fs::path& path, int64_t limit) {
  std::ifstream stream(path, std::ios::binary);
  return read_stream(stream, path, limit);
}

std::string read_text(const fs::path& path, int64_t limit) {
  return decode_text(read_file(path, limit));
}

std::string read_input(const std::string& name) {
  // Opening the path would fail for a socket, which is what ssh may give a command.
  return name == "-" ? read_stream(std::cin, "/dev/stdin", limits::kFileBytes) : read_file(name);
}

FilesRead::FilesRead() : outer_(std::exchange(paths_read, &paths_)) {}

FilesRead::~FilesRead() {
  paths_read = outer_;
  if (outer_ != nullptr) outer_->insert(outer_->end(), paths_.begin(), paths_.end());
}

std::string head_of_file(const fs::path& path, int64_t bytes) {
  std::error_code absent;
  const uintmax_t size = fs::file_size(path, absent);
  if (absent) return {};
  std::string head(std::min<uintmax_t>(size, bytes), '\0');
  std::ifstream stream(path, std::ios::binary);
  head.resize(stream.read(head.data(), std::ssize(head)).gcount());
  try {
    return decode_text(head);
  } catch (const Failure&) {
    return head;  // Binary data, which only begins as if it had a byte-order mark.
  }
}

void write_files(std::span<const OutputFile> files) {
  std::vector<std::pair<fs::path, fs::path>> staged;
  fs::path current;
  try {
    for (const OutputFile& file : files) {
      current = file.path;
      const fs::file_status old = fs::status(file.path);
      if (fs::exists(old) && !fs::is_regular_file(old)) {
        write_bytes(file.path, file.contents);  // A rename would replace the pipe or device.
        continue;
      }
      const fs::path target = fs::weakly_canonical(fs::absolute(file.path));
      fs::create_directories(target.parent_path());
      staged.emplace_back(temporary_for(target), target);
      write_bytes(staged.back().first, file.contents);
      keep_owner(target, staged.back().first);
      const fs::file_status model = fs::exists(old) ? old : fs::status(file.permissions_from);
      if (fs::is_regular_file(model)) fs::permissions(staged.back().first, model.permissions());
    }
    for (const auto& [temporary, target] : staged) {
      current = target;
      fs::rename(temporary, target);
    }
  } catch (const std::system_error& error) {
    std::error_code ignored;
    for (const auto& [temporary, target] : staged) fs::remove(temporary, ignored);
    refuse_write(current, error.code());
  }
}

void try_writing(const fs::path& path) try {
  const fs::file_status old = fs::status(path);
  if (fs::is_directory(old) || !path.has_filename()) {
    refuse_write(path, std::make_error_code(std::errc::is_a_directory));
  }
  if (fs::exists(old) && !fs::is_regular_file(old))
    return;  // Opening a pipe would wait, or end it.
  fs::path first_new = fs::weakly_canonical(fs::absolute(path));
  while (!fs::exists(first_new.parent_path())) first_new = first_new.parent_path();
  write_bytes(temporary_for(first_new), "");
  fs::remove(temporary_for(first_new));
} catch (const std::system_error& error) {
  refuse_write(path, error.code());
}

void write_file(const fs::path& path, std::string contents) {
  const OutputFile file{path, std::move(contents)};
  write_files({&file, 1});
}

std::filesystem::path library_folder() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&library_folder), &self);
  return std::filesystem::absolute(self.dli_fname).parent_path();
}

}  // namespace meshwright
