#ifndef WORKER_BACKEND_CPU_KERNEL_NAMES_H_
#define WORKER_BACKEND_CPU_KERNEL_NAMES_H_

#include <string>

namespace shoal::cpu {

// For people: the instruction sets that Highway and oneDNN have chosen on this machine.
std::string KernelNames();

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_KERNEL_NAMES_H_
