#pragma once

#include <atomic>

#include "sim/record/preload/kernel.h"

namespace meshwright::preload {

/// Says why a host is out of reach, once in a process, since clients try again and again.
inline void report_refusal(const char* host) {
  static std::atomic<bool> is_reported;
  if (is_reported.exchange(true)) return;
  Path line("meshwright: the script may not reach ");
  for (const char* letter = host; *letter != '\0' && letter - host < NAME_MAX; ++letter) {
    line.append(*letter >= ' ' && *letter <= '~' ? letter : "?", 1);
  }
  line.append("; --network allows it\n");
  kernel(SYS_write, STDERR_FILENO, line, line.size());
}

}  // namespace meshwright::preload
