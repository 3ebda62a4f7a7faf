#include "worker/backend/cpu/convolution.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <map>
#include <new>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "worker/backend/cpu/kernels.h"

namespace shoal::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

enum class Direction { kForward, kForwardWithBias, kBackwardInput, kBackwardWeights };

Layout FloatLayout(const dnnl::memory::dims& dims, Tag tag) {
  return {dims, dnnl::memory::data_type::f32, tag};
}

Layout ImageLayout(ImageShape shape) {
  return FloatLayout({shape.count, shape.channels, shape.height, shape.width}, Tag::nhwc);
}

// The weights' layout: PyTorch's if `stored`, or else whichever oneDNN prefers.
Layout WeightLayout(ConvolutionShape shape, bool stored) {
  if (shape.depthwise) {
    return FloatLayout({shape.filters, 1, 1, shape.kernel, shape.kernel},
                       stored ? Tag::goihw : Tag::any);
  }
  return FloatLayout({shape.filters, shape.input.channels, shape.kernel, shape.kernel},
                     stored ? Tag::oihw : Tag::any);
}

// oneDNN's own scratchpad belongs to the thread that made a primitive, and a device may move.
dnnl::primitive_attr WithOurScratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// A primitive with its arguments' descriptions, which running it only points at new memory.
class Operation {
 public:
  Operation(const dnnl::primitive_desc_base& description, std::initializer_list<int> arguments)
      : primitive_(description.get()), scratchpad_bytes_(description.scratchpad_desc().get_size()) {
    const auto describe = [&](int argument) {
      arguments_[argument] = dnnl::memory(description.query_md(dnnl::query::exec_arg_md, argument),
                                          description.get_engine(), DNNL_MEMORY_NONE);
    };
    for (const int argument : arguments) describe(argument);
    describe(DNNL_ARG_SCRATCHPAD);
  }

  size_t scratchpad_bytes() const { return scratchpad_bytes_; }

  void Run(dnnl::stream& stream, std::initializer_list<std::pair<int, const void*>> pointers,
           std::byte* scratchpad) const {
    for (const auto& [argument, pointer] : pointers) {
      arguments_.at(argument).set_data_handle(const_cast<void*>(pointer));
    }
    arguments_.at(DNNL_ARG_SCRATCHPAD).set_data_handle(scratchpad);
    primitive_.execute(stream, arguments_);
    stream.wait();
  }

 private:
  dnnl::primitive primitive_;
  size_t scratchpad_bytes_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

// oneDNN chooses the layout of the weights, or of their gradient, so they pass through a reorder.
struct Plan {
  Operation convolution;
  Operation reorder;
  size_t weight_bytes;
};

Operation MakeReorder(const dnnl::engine& engine, const Layout& from, const Layout& to,
                      WriteMode mode) {
  dnnl::primitive_attr attributes = WithOurScratchpad();
  if (mode == WriteMode::kAdd) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  return {dnnl::reorder::primitive_desc(engine, from, engine, to, attributes),
          {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

Plan MakePlan(const dnnl::engine& engine, Direction direction, ConvolutionShape shape) {
  const Layout x = ImageLayout(shape.input);
  const Layout y = ImageLayout(shape.output());
  const Layout any = WeightLayout(shape, /*stored=*/false);
  const Layout stored = WeightLayout(shape, /*stored=*/true);
  const Layout bias =
      direction == Direction::kForwardWithBias ? FloatLayout({shape.filters}, Tag::a) : Layout();
  const dnnl::memory::dims stride = {shape.stride, shape.stride};
  const dnnl::memory::dims padding = {shape.padding, shape.padding};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward_training,
                                                          kDirect, x, any, bias, y, stride, padding,
                                                          padding, WithOurScratchpad());
  if (direction == Direction::kForward || direction == Direction::kForwardWithBias) {
    return {{forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}},
            MakeReorder(engine, stored, forward.weights_desc(), WriteMode::kSet),
            forward.weights_desc().get_size()};
  }
  if (direction == Direction::kBackwardInput) {
    const dnnl::convolution_backward_data::primitive_desc backward(
        engine, kDirect, x, any, y, stride, padding, padding, forward, WithOurScratchpad());
    return {{backward, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}},
            MakeReorder(engine, stored, backward.weights_desc(), WriteMode::kSet),
            backward.weights_desc().get_size()};
  }
  const dnnl::convolution_backward_weights::primitive_desc backward(
      engine, kDirect, x, any, y, stride, padding, padding, forward, WithOurScratchpad());
  return {{backward, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}},
          MakeReorder(engine, backward.diff_weights_desc(), stored, WriteMode::kAdd),
          backward.diff_weights_desc().get_size()};
}

// What a plan runs with.
struct Call {
  const Plan& plan;
  dnnl::stream& stream;
  std::byte* weights;  // The weights in the plan's layout.
  std::byte* scratchpad;

  void Reorder(const void* from, void* to) const {
    plan.reorder.Run(stream, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}, scratchpad);
  }
  void Convolve(std::initializer_list<std::pair<int, const void*>> pointers) const {
    plan.convolution.Run(stream, pointers, scratchpad);
  }
};

size_t WholePages(size_t bytes) { return (bytes + 4095) / 4096 * 4096; }

absl::Status Failure(absl::StatusCode code, ConvolutionShape shape, const char* reason) {
  return {code,
          absl::StrFormat("oneDNN cannot convolve %d images of %dx%dx%d with %d filters of "
                          "%dx%d: %s",
                          shape.input.count, shape.input.height, shape.input.width,
                          shape.input.channels, shape.filters, shape.kernel, shape.kernel, reason)};
}

}  // namespace

class Convolutions::Plans {
 public:
  Plans(Threads threads, Scratch& scratch) : threads_(threads), scratch_(scratch) {}

  Threads threads() const { return threads_; }

  absl::Status Run(Direction direction, ConvolutionShape shape,
                   absl::FunctionRef<void(const Call&)> body) {
    const LibraryThreads library_threads(threads_.count());
    try {
      const Plan& plan = PlanFor(direction, shape);
      const size_t scratchpad_at = WholePages(plan.weight_bytes);
      const size_t scratchpad_bytes =
          std::max(plan.convolution.scratchpad_bytes(), plan.reorder.scratchpad_bytes());
      ASSIGN_OR_RETURN(std::byte* const memory, scratch_.Reserve(scratchpad_at + scratchpad_bytes));
      body({plan, stream_, memory, memory + scratchpad_at});
      return absl::OkStatus();
    } catch (const dnnl::error& error) {
      return Failure(error.status == dnnl_out_of_memory ? absl::StatusCode::kResourceExhausted
                                                        : absl::StatusCode::kInternal,
                     shape, error.what());
    } catch (const std::bad_alloc&) {
      return Failure(absl::StatusCode::kResourceExhausted, shape, "out of memory");
    }
  }

 private:
  // Leases differ in size, so a job meets many shapes; a plan takes about a millisecond to remake.
  static constexpr size_t kMaxPlans = 512;

  const Plan& PlanFor(Direction direction, ConvolutionShape shape) {
    const std::array key = {static_cast<int>(direction),
                            shape.input.count,
                            shape.input.height,
                            shape.input.width,
                            shape.input.channels,
                            shape.filters,
                            shape.kernel,
                            shape.stride,
                            shape.padding,
                            shape.filter_channels()};
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    if (!stream_) {
      engine_ = dnnl::engine(dnnl::engine::kind::cpu, 0);
      stream_ = dnnl::stream(engine_);
    }
    if (plans_.size() == kMaxPlans) plans_.clear();
    return plans_.emplace(key, MakePlan(engine_, direction, shape)).first->second;
  }

  Threads threads_;
  Scratch& scratch_;
  dnnl::engine engine_;
  dnnl::stream stream_;
  std::map<std::array<int, 10>, Plan> plans_;
};

Convolutions::Convolutions(Threads threads, Scratch& scratch)
    : plans_(std::make_unique<Plans>(threads, scratch)) {}

Convolutions::~Convolutions() = default;

absl::Status Convolutions::Forward(ConvolutionShape shape, const float* x, Affine layer, float* y) {
  return plans_->Run(layer.bias == nullptr ? Direction::kForward : Direction::kForwardWithBias,
                     shape, [&](const Call& call) {
                       call.Reorder(layer.weight, call.weights);
                       call.Convolve({{DNNL_ARG_SRC, x},
                                      {DNNL_ARG_WEIGHTS, call.weights},
                                      {DNNL_ARG_BIAS, layer.bias},
                                      {DNNL_ARG_DST, y}});
                     });
}

absl::Status Convolutions::BackwardInput(ConvolutionShape shape, const float* d_y,
                                         const float* weight, WriteMode mode, float* d_x) {
  const int64_t elements = shape.input.elements();
  float* result = d_x;
  // oneDNN's backward convolution cannot add.
  if (mode == WriteMode::kAdd) {
    if (shape.pointwise() && std::in_range<int>(shape.input.pixels())) {
      return LinearBackwardInput(
          plans_->threads(),
          {static_cast<int>(shape.input.pixels()), shape.input.channels, shape.filters}, d_y,
          weight, mode, d_x);
    }
    ASSIGN_OR_RETURN(std::byte* const memory, addend_.Reserve(elements * sizeof(float)));
    result = reinterpret_cast<float*>(memory);
  }
  return plans_->Run(Direction::kBackwardInput, shape, [&](const Call& call) {
    call.Reorder(weight, call.weights);
    call.Convolve(
        {{DNNL_ARG_DIFF_DST, d_y}, {DNNL_ARG_WEIGHTS, call.weights}, {DNNL_ARG_DIFF_SRC, result}});
    if (result != d_x) Add(plans_->threads(), elements, result, d_x);
  });
}

absl::Status Convolutions::BackwardWeights(ConvolutionShape shape, const float* x, const float* d_y,
                                           AffineGradient d_layer) {
  // oneDNN can sum the bias's gradient too, but takes several times as long.
  const ImageShape output = shape.output();
  const int pixels = output.height * output.width;
  for (int64_t image = 0; image < output.count; ++image) {
    AddColumnSums(plans_->threads(), pixels, shape.filters, d_y + image * pixels * shape.filters,
                  nullptr, d_layer.bias);
  }
  if (d_layer.weight == nullptr) return absl::OkStatus();
  return plans_->Run(Direction::kBackwardWeights, shape, [&](const Call& call) {
    call.Convolve(
        {{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_DST, d_y}, {DNNL_ARG_DIFF_WEIGHTS, call.weights}});
    call.Reorder(call.weights, d_layer.weight);
  });
}

}  // namespace shoal::cpu
