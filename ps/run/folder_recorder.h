#ifndef PS_RUN_FOLDER_RECORDER_H_
#define PS_RUN_FOLDER_RECORDER_H_

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/base/monitor/table_metrics.h"
#include "common/protocol/transport/cluster_file.h"
#include "ps/coordinator/recorder.h"
#include "ps/run/console.h"
#include "ps/run/run_directory.h"

namespace shoal::ps {

// What the recorders of all jobs share: a folder with its cluster.json, and a console.
class FolderRecorder : public Recorder {
 public:
  // `cluster` says how to reach the job. The references must outlive the recorder.
  FolderRecorder(const RunDirectory& directory, Console& console, ClusterFile cluster);

  void OnMembers(const std::vector<ProcessEntry>& servers,
                 const std::vector<ProcessEntry>& workers) override;
  void OnTables(const TableMetrics& metrics) override { SetTableMetrics(metrics); }
  void OnLeaseFailures(std::string_view cause) override { cluster_.worker_failure = cause; }

  // Writes what could not be written earlier, as on a full disk. The caller repeats it often.
  virtual void CatchUp();

  // Leaves the job's last state in cluster.json.
  virtual void OnEnd(const absl::Status& outcome);

 protected:
  // Reports a failure that the job can go on after, so that a full disk costs no work.
  void WarnOnFailure(const absl::Status& status);

  const RunDirectory& directory_;
  Console& console_;
  bool started_ = false;  // OnStart sets it once the run undoes an earlier one's end.
  ClusterFile cluster_;
  std::set<std::string> hardware_;  // The hardware of every worker that took part.
  size_t most_workers_ = 0;

 private:
  void WriteCluster();

  bool cluster_is_written_ = true;
  std::map<std::string, absl::Time> warned_at_;  // Keyed by message, so that one hides no other.
};

}  // namespace shoal::ps

#endif  // PS_RUN_FOLDER_RECORDER_H_
