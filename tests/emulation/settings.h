#pragma once

// The environment variables that describe the emulated machine. They are read each time, so a test may change
// them. CUDA_VISIBLE_DEVICES hides cards as it does on a real machine.
//
//   EMULATED_GPUS        how many cards there are (1)
//   EMULATED_MEMORY      each card's bytes (80e9)
//   EMULATED_USED        the bytes of each card that other programs hold (0)
//   EMULATED_CAPABILITY  the cards' compute capability, of which the kernels need 75 (90). A list such as
//                        "61,90" gives each card its own, and the name of a card has its capability.
//   EMULATED_DRIVER      the newest CUDA that the driver supports, of which the library needs 13000 (13000);
//                        0 is no driver
//   EMULATED_ORDER       "ascending" or "descending", for blocks and threads; by default, launches alternate
//   EMULATED_FAULT       one of the faults below. Those of a card or a rank strike the last one.
//     skip-barrier       __syncthreads does nothing
//     wrong-product      every matrix product is a fifth too large
//     wrong-sum          NCCL's sum is one too large
//     nccl-error         NCCL reports a remote error, at a rank's transfer number EMULATED_FAULT_AT (0)
//     silent-peer        the rank never starts that transfer
//     dead-peer          the rank is killed as it starts that transfer

#include <cstdlib>
#include <string>
#include <string_view>

namespace emulation {

inline std::string_view text_setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline double number_setting(const char* name, double usual) {
  const std::string value(text_setting(name));
  return value.empty() ? usual : std::stod(value);
}

inline bool has_fault(std::string_view fault) { return text_setting("EMULATED_FAULT") == fault; }
inline int card_count() { return static_cast<int>(number_setting("EMULATED_GPUS", 1)); }

}  // namespace emulation
