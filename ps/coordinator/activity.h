#ifndef PS_COORDINATOR_ACTIVITY_H_
#define PS_COORDINATOR_ACTIVITY_H_

#include <string>

namespace shoal::ps {

// Work that moves the whole model, which with large tables may take minutes.
struct Activity {
  std::string name;  // Such as "saving the checkpoint of step 5".
  // How many chunks and buckets have been moved, of how many. Both are 0 if that is not known.
  int done = 0;
  int total = 0;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_ACTIVITY_H_
