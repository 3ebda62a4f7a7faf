#ifndef TESTS_SIMULATOR_PREDICTION_MACHINE_LINKS_H_
#define TESTS_SIMULATOR_PREDICTION_MACHINE_LINKS_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <vector>

#include "absl/time/time.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// Machines that each have one full-duplex link to a switch, which is never the limit. Connections
// share a link as those of TCP do at best: they take turns with short segments, and one whose
// receiver is busy leaves its sender's link to the others. Nothing is lost.
class MachineLinks {
 public:
  // One direction of a connection between two different machines. It must stay where it is.
  class Connection {
   public:
    Connection(int from, int to) : from_(from), to_(to) {}

   private:
    friend MachineLinks;
    struct Parcel {
      int64_t end;  // Where the parcel ends in the stream of bytes.
      std::function<void()> arrive;
    };

    int from_;
    int to_;
    std::list<Parcel> parcels_;
    // How far the stream has been given, sent and received.
    int64_t given_ = 0;
    int64_t sent_ = 0;
    int64_t received_ = 0;
    bool has_turn_ = false;  // The connection is sending, or waits in its machine's queue.
  };

  MachineLinks(World& world, int machines, double bytes_per_second, absl::Duration latency);

  // Calls `arrive` once the bytes, and all that the connection was given before them, have arrived.
  void Send(Connection& connection, int64_t bytes, std::function<void()> arrive);

 private:
  struct Machine {
    std::deque<Connection*> turns;  // The first is sending.
    absl::Duration receives_until;
  };

  void AskForTurn(Connection& connection);
  void SendSegment(Machine& sender);
  void OnSegment(Connection& connection, int64_t end);

  World& world_;
  double bytes_per_second_;
  absl::Duration latency_;
  int64_t segment_bytes_;
  int64_t window_bytes_;
  std::vector<Machine> machines_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_MACHINE_LINKS_H_
