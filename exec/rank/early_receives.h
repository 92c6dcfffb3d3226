#pragma once

#include <map>
#include <vector>

#include "sim/local/runtime/communicator.h"

namespace meshwright {

/// Keeps one receive posted ahead from each other stage, so that a transfer runs beside the pass
/// before the one that needs it: `runtime.overlap_pp`. Every step has the same receives, and it
/// learns them in the first. The program must outlive it.
class EarlyReceives : public Communicator {
 public:
  explicit EarlyReceives(Communicator& inner) : inner_(inner) {}

  std::unique_ptr<Work> start(const Message& message) override;

  /// Each rank may choose `posts_ahead` for the next step alone, as the order stays the same.
  void end_step(bool posts_ahead);

 private:
  struct Sender {
    std::vector<Message> receives;
    size_t next = 0;
    std::unique_ptr<Work> posted;
  };

  Communicator& inner_;
  bool posts_ahead_ = false;
  std::map<CommunicatorId, Sender> senders_;
};

}  // namespace meshwright
