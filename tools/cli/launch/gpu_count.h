#ifndef TOOLS_CLI_LAUNCH_GPU_COUNT_H_
#define TOOLS_CLI_LAUNCH_GPU_COUNT_H_

namespace shoal::cli {

// The GPUs that this process may use. It asks only the driver, since a script brings its own CUDA
// libraries, of any version.
int CountGpus();

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_GPU_COUNT_H_
