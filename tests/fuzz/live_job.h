#ifndef TESTS_FUZZ_LIVE_JOB_H_
#define TESTS_FUZZ_LIVE_JOB_H_

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/protocol/node.h"

namespace shoal::fuzz {

// A whole job of a few steps, with the real coordinator, servers and workers, whose messages wait
// in one queue. It is the simulator's cluster without the checkers, since a peer that lies may
// well spoil the result; all that is asked here is that no node crashes.
class LiveJob {
 public:
  // The variants between them have each mode, optimizer and form of payload, a resume,
  // servers that workers host, and tables with and without tensors beside them.
  static constexpr int kVariants = 10;
  static constexpr int kFirstVariantWithTables = 7;
  static constexpr PeerId kFirstServer = 2;
  static constexpr PeerId kFirstWorker = 5;
  static constexpr PeerId kLastPeer = 6;

  explicit LiveJob(int variant);
  ~LiveJob();

  // Runs until the next message is Body's alternative number `kind`, if that is set, and takes it
  // from the queue. Nothing if the job ends or stalls first.
  std::optional<Message> Intercept(std::optional<size_t> kind);

  void Deliver(const Message& message);
  // Ends a member without a word.
  void Kill(PeerId member);
  void Interrupt(PeerId peer);

  // Runs on, and returns the coordinator's outcome: DeadlineExceeded if the job stalls.
  absl::Status Finish();

 private:
  class Disk;
  class Worker;

  Node* Find(PeerId id);
  void Tick();
  void Flush(Node& node);

  std::string yaml_;
  std::unique_ptr<Disk> disk_;
  std::vector<std::unique_ptr<Node>> nodes_;  // Node i has id i + 1, and is null once killed.
  std::vector<std::unique_ptr<Node>> killed_;
  std::deque<Message> queue_;  // The payloads of these messages lie in the nodes.
  absl::Time now_;
  int messages_left_ = 1000;
  int ticks_left_ = 10;
};

}  // namespace shoal::fuzz

#endif  // TESTS_FUZZ_LIVE_JOB_H_
