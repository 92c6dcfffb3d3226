#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "sim/local/kernels/kernel.h"
#include "sim/local/parity.h"
#include "sim/local/runtime/communicator.h"
#include "sim/local/runtime/region.h"

namespace meshwright {

/// Is told of each kernel, start and wait as the host issues it. A wait is shown as the op that it
/// waits for.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void enter(const Instruction& instruction, bool is_wait) = 0;
  virtual void leave() = 0;
};

struct InterpreterOptions {
  const KernelTable* kernels = &reference_kernels();
  Optimizer optimizer;
  at::Device device = at::kCPU;
  /// Whether `probe` ops keep what they see, and each replay is held against the same ops run
  /// singly.
  bool probing = false;
  Observer* observer = nullptr;
  Recorder recorder;  ///< Without one, a replay calls the kernels again.
};

/// Runs a program for one cohort. The simulator and the executor both use it; they differ in the
/// communicator and the kernels.
///
/// It holds the program to its word, and throws `std::logic_error` if a kernel's result has
/// another shape than the one that was costed, if a value is used before its wait or after its
/// release, or if one is still allocated when the step ends.
class Interpreter {
 public:
  /// Makes the cohort's shards of the test weights. `job` says what the test data and the wiring
  /// are.
  Interpreter(const Program& program, const Job& job, std::vector<Rank> ranks,
              Communicator& communicator, const InterpreterOptions& options);

  /// Runs ops until the step ends or a wait would block. Returns whether any ran.
  bool advance();

  [[nodiscard]] bool step_is_done() const { return cursor_.done(); }
  void begin_next_step();

  /// Whether the forward ops that are `replayed` run as regions from now on, as they do at first.
  void use_regions(bool on) { uses_regions_ = on; }
  [[nodiscard]] int64_t regions_prepared() const { return std::ssize(regions_); }

  /// The op that runs next. The step must not be done.
  [[nodiscard]] Instruction current() const { return *cursor_; }

  Readings take_readings();

  /// Of the last step, by rank. Undefined on a stage that computes none.
  [[nodiscard]] const Tensor& loss() const { return loss_; }

 private:
  /// An op in flight holds its handle's tensor, so that nothing else can use it.
  struct InFlight {
    Instruction start;
    std::unique_ptr<Work> work;  ///< Null at the turn of a V.
    Tensor sent;
  };

  void load_weights();
  bool execute(const Instruction& instruction);
  void compute(const Instruction& instruction);
  bool replay(const Instruction& first);
  void release(const Instruction& instruction, std::span<const ValueId> ids);
  void start(const Instruction& instruction);
  bool wait(const Instruction& instruction);
  void probe(const Instruction& instruction);
  template <class Action>
  auto observed(const Instruction& instruction, bool is_wait, Action action);

  [[nodiscard]] Tensor read(const Instruction& instruction, ValueId id) const;
  void write(const Instruction& instruction, ValueId id, Tensor tensor);

  const Role& role_;
  Cohort cohort_;
  Communicator& communicator_;
  const KernelTable& kernels_;
  bool probing_;
  Observer* observer_;
  Recorder recorder_;
  bool uses_regions_ = true;

  Cursor cursor_;
  std::map<Slot, Tensor> tensors_;
  size_t resident_ = 0;
  std::map<Slot, InFlight> in_flight_;
  std::map<const Op*, Region> regions_;  ///< By their first op.
  bool replay_exact_ = true;
  Tensors carried_;                                 ///< From a `give` to the next `take`.
  EnumTable<Channel, std::deque<Tensor>> turning_;  ///< From one chunk of a V to the other.
  std::vector<Floats> probes_;
  Tensor loss_;
};

}  // namespace meshwright
