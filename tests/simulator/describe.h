#ifndef TESTS_SIMULATOR_DESCRIBE_H_
#define TESTS_SIMULATOR_DESCRIBE_H_

#include <string>

#include "common/protocol/messages.h"

namespace shoal::simulator {

// One line of a trace.
std::string Describe(const Message& message);

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_DESCRIBE_H_
