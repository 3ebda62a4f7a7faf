// What a config remembers of a run that began under release 0.2.0. Such a run goes on to the
// weights that it would have had there, so what had no effect when it began still has none.
#ifndef COMMON_CONFIG_FILE_EARLIER_RELEASE_H_
#define COMMON_CONFIG_FILE_EARLIER_RELEASE_H_

#include <string>
#include <string_view>

#include "common/config/config.h"

namespace shoal {

// `ignored_floor` is the text of the optimizer.lr_end that the run's cosine schedule ignored, if
// there was one. The mark is an entry of Config::origins, so it reaches every member of the job.
void MarkAsBegunUnderEarlierRelease(Config& config, std::string_view ignored_floor);

bool BeganUnderEarlierRelease(const Config& config);

// Empty if the config has no mark, or its run ignored no floor.
std::string_view IgnoredFloor(const Config& config);

// The mark as a line of comment in YAML, or nothing if `config` has none.
std::string EarlierReleaseComment(const Config& config);

// Gives `config` the mark whose comment is in `yaml`, if there is one.
void ReadEarlierReleaseComment(std::string_view yaml, Config& config);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_EARLIER_RELEASE_H_
