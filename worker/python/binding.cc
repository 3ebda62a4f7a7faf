// The C interface that shoal/_native.py calls through ctypes, which suits every version of Python
// and releases the GIL during each call. Requests and answers are JSON; tensors stay where they
// are.

#include <array>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "worker/python/external_worker.h"

namespace shoal::python {
namespace {

struct Session {
  ExternalWorker worker;
  std::string answer;
};

Answer Call(ExternalWorker& worker, std::string_view method, const char* request) {
  using Method = Answer (ExternalWorker::*)(const Json&);
  constexpr std::array<std::pair<std::string_view, Method>, 17> kMethods = {{
      {"join", &ExternalWorker::Join},
      {"offer", &ExternalWorker::MakeOffer},
      {"next", &ExternalWorker::Next},
      {"pull_weights", &ExternalWorker::PullWeights},
      {"weights_ready", &ExternalWorker::WeightsReady},
      {"request_weights", &ExternalWorker::RequestWeights},
      {"await_requested_weights", &ExternalWorker::AwaitRequestedWeights},
      {"set_unpushed", &ExternalWorker::SetUnpushed},
      {"free_bytes", &ExternalWorker::FreeBytes},
      {"await_weights", &ExternalWorker::AwaitWeights},
      {"begin_training", &ExternalWorker::BeginTraining},
      {"release", &ExternalWorker::Release},
      {"neighbour", &ExternalWorker::Neighbour},
      {"finish_training", &ExternalWorker::FinishTraining},
      {"finish_check", &ExternalWorker::FinishCheck},
      {"finish_evaluation", &ExternalWorker::FinishEvaluation},
      {"leave", &ExternalWorker::Leave},
  }};
  using TableMethod = Answer (ScriptTables::*)(const Json&);
  constexpr std::array<std::pair<std::string_view, TableMethod>, 5> kTableMethods = {{
      {"look_up", &ScriptTables::LookUp},
      {"add_row_gradients", &ScriptTables::AddRowGradients},
      {"end_batch", &ScriptTables::EndBatch},
      {"open_rows", &ScriptTables::OpenRows},
      {"take_collected", &ScriptTables::TakeCollected},
  }};
  try {
    for (const auto& [name, run] : kTableMethods) {
      if (name == method) return (worker.tables().*run)(Json::parse(request));
    }
    for (const auto& [name, run] : kMethods) {
      if (name == method) return (worker.*run)(Json::parse(request));
    }
    return absl::InternalError(absl::StrCat("no method ", method));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace
}  // namespace shoal::python

extern "C" {

void* ShoalOpen() { return new shoal::python::Session; }

void ShoalClose(void* session) { delete static_cast<shoal::python::Session*>(session); }

// Only ShoalInterrupt may be called while another call is under way.
void ShoalInterrupt(void* session) {
  static_cast<shoal::python::Session*>(session)->worker.Interrupt();
}

// Returns {"value": ...} or {"error": "...", "refused": ...}, which is good until the next call.
const char* ShoalCall(void* handle, const char* method, const char* request) {
  using shoal::python::Json;
  auto& session = *static_cast<shoal::python::Session*>(handle);
  shoal::python::Answer answer = shoal::python::Call(session.worker, method, request);
  const Json json = answer.ok() ? Json{{"value", *std::move(answer)}}
                                : Json{{"error", answer.status().message()},
                                       {"refused", absl::IsInvalidArgument(answer.status())}};
  session.answer = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  return session.answer.c_str();
}

}  // extern "C"
