#include "sim/local/runtime/interpreter.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <c10/core/InferenceMode.h>
#include <c10/util/accumulate.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/local/shards.h"

namespace meshwright {
namespace {

[[noreturn]] void fail(const Instruction& instruction, std::string_view fault) {
  throw std::logic_error(fmt::format("{} {}", describe(instruction), fault));
}

}  // namespace

Interpreter::Interpreter(const Program& program, const Job& job, std::vector<Rank> ranks,
                         Communicator& communicator, const InterpreterOptions& options)
    : role_(program.role_of(ranks.front())),
      cohort_{job, program.mesh, std::move(ranks), Dataset(job), options.optimizer, options.device},
      communicator_(communicator),
      kernels_(*options.kernels),
      probing_(options.probing),
      observer_(options.observer),
      recorder_(options.recorder),
      cursor_(role_) {
  const c10::InferenceMode no_autograd;
  load_weights();
  resident_ = tensors_.size();
}

void Interpreter::load_weights() {
  const std::vector<Unit>& units = role_.code->units;
  for (int32_t index = 0; index < std::ssize(units); ++index) {
    const Block& block = *units[index].block;
    if (!block.sharded_state) continue;
    const ShardedState& sharded_state = *block.sharded_state;
    const Tensor master = at::zeros(cohort_.sizes(block.values[sharded_state.master]), at::kFloat);
    const auto length = static_cast<size_t>(master.size(1));
    for (size_t row = 0; row < cohort_.ranks.size(); ++row) {
      fill_shard(sharded_state, role_.layer_of(units[index]), cohort_.mesh, cohort_.ranks[row],
                 {master.data_ptr<float>() + row * length, length});
    }
    const at::TensorOptions options = cohort_.options(block.values[sharded_state.master]);
    const bool as_made = cohort_.device.is_cpu() && options.dtype() == master.dtype();
    tensors_[{index, 0, sharded_state.master}] =
        as_made ? master : at::empty(master.sizes(), options).copy_(master);
    for (const ValueId moment : sharded_state.moments) {
      tensors_[{index, 0, moment}] = at::zeros(master.sizes(), options);
    }
  }
}

bool Interpreter::advance() {
  const c10::InferenceMode no_autograd;
  bool moved = false;
  for (; !cursor_.done() && execute(*cursor_); ++cursor_) moved = true;
  if (cursor_.done() && (tensors_.size() != resident_ || !in_flight_.empty())) {
    throw std::logic_error("the step ends with a value that was never released or waited for");
  }
  return moved;
}

void Interpreter::begin_next_step() {
  ++cohort_.step;
  cursor_ = Cursor(role_);
}

Readings Interpreter::take_readings() {
  return {cohort_.ranks, std::exchange(probes_, {}), replay_exact_};
}

bool Interpreter::execute(const Instruction& instruction) {
  const Op& op = *instruction.op;
  switch (op.kind) {
    case OpKind::wait: return wait(instruction);
    case OpKind::take:
      for (size_t i = 0; i < op.outputs.size(); ++i)
        write(instruction, op.outputs[i], carried_.at(i));
      carried_.clear();
      break;
    case OpKind::give:
      for (const ValueId id : op.inputs) carried_.push_back(read(instruction, id));
      break;
    case OpKind::probe: probe(instruction); break;
    case OpKind::release: release(instruction, {op.inputs.data(), op.inputs.size()}); break;
    default:
      if (is_communication(op.kind)) {
        start(instruction);
      } else if (!replay(instruction)) {
        compute(instruction);
      }
  }
  return true;
}

template <class Action>
auto Interpreter::observed(const Instruction& instruction, bool is_wait, Action action) {
  if (observer_ != nullptr) observer_->enter(instruction, is_wait);
  auto result = action();
  if (observer_ != nullptr) observer_->leave();
  return result;
}

void Interpreter::compute(const Instruction& instruction) {
  const Op& op = *instruction.op;
  KernelCall call{op, *instruction.unit->block, cohort_, instruction.call.micro_batch};
  for (const ValueId id : op.inputs) call.in.push_back(read(instruction, id));
  for (const ValueId id : op.updates) call.updates.push_back(read(instruction, id));
  Tensors results = observed(instruction, false, [&] { return kernels_[op.kind](call); });
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    write(instruction, op.outputs[i], std::move(results.at(i)));
  }
}

/// Runs the region that begins with `first`, if there is one, and leaves the cursor on its last op.
bool Interpreter::replay(const Instruction& first) {
  if (!uses_regions_ || cursor_.entry() != Entry::forward) return false;
  const Block& block = *first.unit->block;
  const auto ops = region_at({first.op, &block.bodies[Entry::forward].back() + 1}, block);
  if (ops.empty()) return false;
  Region& region = regions_.try_emplace(first.op, ops, block, cohort_, kernels_).first->second;

  Tensors inputs;
  for (const ValueId id : region.inputs()) inputs.push_back(read(first, id));
  const Tensors outputs = observed(first, false, [&] { return region.replay(inputs, recorder_); });
  if (probing_) {
    const auto same = [](const Tensor& a, const Tensor& b) { return a.equal(b); };
    replay_exact_ = replay_exact_ && std::ranges::equal(outputs, region.run(inputs), same);
  }
  release(first, region.released());
  for (size_t i = 0; i < outputs.size(); ++i) write(first, region.outputs()[i], outputs[i]);
  for (size_t i = 1; i < ops.size(); ++i) ++cursor_;
  return true;
}

void Interpreter::release(const Instruction& instruction, std::span<const ValueId> ids) {
  for (const ValueId id : ids) {
    if (tensors_.erase(instruction.slot(id)) == 0) fail(instruction, "frees what is not there");
  }
}

void Interpreter::start(const Instruction& instruction) {
  const Op& op = *instruction.op;
  const Value& result = instruction.value(handle_of(op));
  const Tensor source = op.kind == OpKind::receive ? Tensor() : read(instruction, source_of(op));
  const Slot handle = instruction.slot(handle_of(op));
  tensors_.erase(handle);
  if (is_turn(op)) {
    auto& turning = turning_[op.get<Transfer>().channel];
    if (op.kind == OpKind::send) turning.push_back(source);
    if (turning.empty()) fail(instruction, "follows no send");
    in_flight_[handle] = {instruction, nullptr, op.kind == OpKind::send ? source : turning.front()};
    if (op.kind == OpKind::receive) turning.pop_front();
    return;
  }
  Message message{op, communicator_of(op, cohort_.mesh, cohort_.ranks.front()), source,
                  cohort_.sizes(result), cohort_.options(result)};
  if (op.kind == OpKind::exchange_rows) {
    const auto by_member = [&](ValueId counts) {
      return read(instruction, counts).unflatten(1, {op.get<Collective>().members, -1}).sum(2);
    };
    message.rows_sent = by_member(op.inputs[1]);
    message.rows_received = by_member(op.inputs[2]);
    if (result.shape[0].depends_on_data())
      message.result_sizes[1] = rows_for(message.rows_received);
  }
  if (op.kind == OpKind::copy && !result.shape.empty() && result.shape[0].depends_on_data())
    message.result_sizes[1] = source.size(1);
  const auto send_off = [&] {
    return op.kind == OpKind::copy ? start_copy(message) : communicator_.start(message);
  };
  in_flight_[handle] = {instruction, observed(instruction, false, send_off),
                        op.kind == OpKind::send ? source : Tensor()};
}

bool Interpreter::wait(const Instruction& instruction) {
  const ValueId handle = handle_of(*instruction.op);
  const auto found = in_flight_.find(instruction.slot(handle));
  if (found == in_flight_.end()) fail(instruction, "follows no start");
  const InFlight& op = found->second;
  if (op.work && !op.work->can_wait()) return false;
  const Tensor result =
      op.work ? observed(op.start, true, [&] { return op.work->wait(); }) : Tensor();
  write(instruction, handle, op.sent.defined() ? op.sent : result);
  in_flight_.erase(found);
  return true;
}

void Interpreter::probe(const Instruction& instruction) {
  for (const ValueId id : instruction.op->inputs) {
    const Tensor tensor = read(instruction, id);
    if (instruction.op->get<Probe>().subject == Subject::loss) loss_ = tensor;
    if (!probing_) continue;
    const Tensor values = tensor.to(at::kCPU, at::kFloat).contiguous();
    probes_.emplace_back(values.data_ptr<float>(), values.data_ptr<float>() + values.numel());
  }
}

Tensor Interpreter::read(const Instruction& instruction, ValueId id) const {
  const auto found = tensors_.find(instruction.slot(id));
  if (found == tensors_.end()) fail(instruction, "reads a value that is not there");
  const Value& value = instruction.value(id);
  if (!value.link.offset) return found->second;

  const std::vector<int64_t> sizes = cohort_.sizes(value);
  const int64_t offset = value.link.offset->on(cohort_.mesh, cohort_.ranks.front());
  return found->second.narrow(1, offset, c10::multiply_integers(sizes) / sizes[0]).view(sizes);
}

void Interpreter::write(const Instruction& instruction, ValueId id, Tensor tensor) {
  const Value& value = instruction.value(id);
  std::vector<int64_t> sizes = cohort_.sizes(value);
  if (tensor.defined() && !value.shape.empty() && value.shape[0].depends_on_data()) {
    sizes[1] = std::min(sizes[1], tensor.size(1));
  }
  if (!tensor.defined() || tensor.sizes() != at::IntArrayRef(sizes) ||
      tensor.scalar_type() != scalar_type(value.dtype)) {
    fail(instruction, fmt::format("does not give {} {}", name_of(value.dtype), sizes));
  }
  if (!tensors_.emplace(instruction.slot(id), std::move(tensor)).second) {
    fail(instruction, "overwrites a live value");
  }
}

}  // namespace meshwright
