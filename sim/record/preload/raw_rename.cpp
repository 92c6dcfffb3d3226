// safetensors 0.8 writes a temporary file through libc, and then renames it with a system call of
// its own, as Rust's `tempfile` does. The kernel would not find that file. So a seccomp filter
// turns such a call into SIGSYS, whose handler renames in the script's tree.
#include <bit>
#include <cstddef>

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "sim/record/preload/changes.h"

namespace meshwright::preload {
namespace {

#if defined(__x86_64__)
constexpr unsigned kArchitecture = AUDIT_ARCH_X86_64;
auto& result_register(mcontext_t& state) { return state.gregs[REG_RAX]; }
auto call_argument(const mcontext_t& state, int index) {
  return state.gregs[std::array{REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8}[index]];
}
#elif defined(__aarch64__)
constexpr unsigned kArchitecture = AUDIT_ARCH_AARCH64;
auto& result_register(mcontext_t& state) { return state.regs[0]; }
auto call_argument(const mcontext_t& state, int index) { return state.regs[index]; }
#else
#error "the registers of a system call are known only for x86-64 and AArch64"
#endif

// SYS_SECCOMP, and SECCOMP_FILTER_FLAG_SPEC_ALLOW, without which kernels before 5.16 slow the
// process down with a mitigation of Spectre. Older headers lack both.
constexpr int kSentByFilter = 1;
constexpr long kKeepSpeculation = 4;

void rename_for_caller(int, siginfo_t* signal, void* context) {
  if (signal->si_code != kSentByFilter) return;
  mcontext_t& state = static_cast<ucontext_t*>(context)->uc_mcontext;
  const auto number = [&](int index) { return static_cast<int>(call_argument(state, index)); };
  const auto text = [&](int index) {
    return std::bit_cast<const char*>(call_argument(state, index));
  };
  const int call = signal->si_syscall;
  result_register(state) = call != SYS_renameat && call != SYS_renameat2
                               ? -ENOSYS
                               : rename_entry(number(0), text(1), number(2), text(3),
                                              call == SYS_renameat2 ? number(4) : 0);
}

[[gnu::constructor]] void trap_raw_renames() {
  struct sigaction action{};
  action.sa_sigaction = rename_for_caller;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSYS, &action, nullptr) < 0) return;

  const auto load = [](unsigned offset) {
    return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, offset};
  };
  const auto skip = [](unsigned value, unsigned char if_equal, unsigned char otherwise) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, if_equal, otherwise, value};
  };
  std::array filter = {
      load(offsetof(seccomp_data, arch)),
      skip(kArchitecture, 0, 8),
      load(offsetof(seccomp_data, nr)),
      skip(SYS_renameat, 1, 0),
      skip(SYS_renameat2, 0, 5),
      // A static program inherits the filter but has no handler. Most lie in the first 4 GiB, and
      // no shared library does.
      load(offsetof(seccomp_data, instruction_pointer) + 4),
      skip(0, 3, 0),
      load(offsetof(seccomp_data, args[5])),
      skip(kOwnRename, 1, 0),
      sock_filter{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_TRAP},
      sock_filter{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  };
  const sock_fprog program{filter.size(), filter.data()};
  kernel(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  kernel(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kKeepSpeculation, &program);
}

}  // namespace
}  // namespace meshwright::preload
