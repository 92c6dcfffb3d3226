#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "exec/script/trials.h"
#include "exec/spawn.h"

namespace meshwright {

/// 32 hexadecimal digits that nobody can guess.
std::string random_token();

/// The folder that takes a trial's changes to files, for as long as this object lives.
///
/// A job on several machines shares one, by default in the working directory: a rank may read what
/// another has just written, such as Megatron's index of the data.
class Scratch {
 public:
  /// Every process of a job gives the same `token`. Throws a `Failure`.
  Scratch(const Trial& trial, const TrialOptions& options, bool is_shared,
          const std::string& token);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Runs `words` on this folder's view of the files. script/python reads the `settings`.
  [[nodiscard]] ProcessCommand command(std::vector<std::string> words,
                                       const nlohmann::json& settings) const;

  [[nodiscard]] std::vector<std::string> written() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path replaced_;
};

}  // namespace meshwright
