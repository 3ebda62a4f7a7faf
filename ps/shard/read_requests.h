// The requests that read a shard: how each is answered, and those that wait for a later version.
#ifndef PS_SHARD_READ_REQUESTS_H_
#define PS_SHARD_READ_REQUESTS_H_

#include <cstddef>
#include <map>
#include <optional>
#include <tuple>
#include <variant>

#include "absl/functional/function_ref.h"
#include "common/protocol/messages.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

using ReadRequest = std::variant<Pull, PullRows, FetchState>;

inline int NumberOf(const ReadRequest& request) {
  return std::visit([](const auto& message) { return message.chunk; }, request);
}

// A request that has no answer and does not wait is malformed, or comes too late.
struct ReadResult {
  std::optional<Body> answer;
  bool waits = false;  // The shard has yet to reach the request's version.
};

// The request's number must be one that the shard holds, or that of its rows.
ReadResult Read(const Shard& shard, const ReadRequest& request);

// At most one request of each kind waits for each reader and number.
class WaitingReads {
 public:
  // Answers a request, or returns false if it should wait.
  using Answer = absl::FunctionRef<bool(PeerId reader, const ReadRequest& request)>;

  // Answers `request` or keeps it. Of a reader's pulls of rows, only the newest is answered late.
  void Take(PeerId reader, const ReadRequest& request, Answer answer);
  void Retry(Answer answer);
  void Clear() { requests_.clear(); }

  bool Has(PeerId reader, int number) const;

 private:
  // The key is the reader, the number and the kind of request.
  std::map<std::tuple<PeerId, int, size_t>, ReadRequest> requests_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_READ_REQUESTS_H_
