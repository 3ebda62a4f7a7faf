#ifndef WORKER_BACKEND_CUDA_DESCRIPTOR_H_
#define WORKER_BACKEND_CUDA_DESCRIPTOR_H_

#include <utility>

namespace shoal::cuda {

// Owns a descriptor of cuDNN. Descriptors live on the host and are read only during a call,
// so they may be destroyed while the work that they described is still queued.
template <typename Handle, auto kDestroy>
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (handle_ != nullptr) kDestroy(handle_);
  }

  Handle get() const { return handle_; }
  // Where the library's create function writes the handle.
  Handle* out() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_DESCRIPTOR_H_
