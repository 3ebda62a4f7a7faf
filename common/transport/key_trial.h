#ifndef COMMON_TRANSPORT_KEY_TRIAL_H_
#define COMMON_TRANSPORT_KEY_TRIAL_H_

#include "common/transport/address.h"
#include "common/transport/job_key.h"

namespace shoal {

// Whether a job listens at `coordinator` that has no key, or another one than `key`. False also if
// no job answers there. Takes at most a few seconds, besides the lookup of a host name.
bool TurnsKeyAway(const Address& coordinator, const JobKey& key);

}  // namespace shoal

#endif  // COMMON_TRANSPORT_KEY_TRIAL_H_
