#ifndef COMMON_CONFIG_FILE_CLASS_WEIGHTS_KEY_H_
#define COMMON_CONFIG_FILE_CLASS_WEIGHTS_KEY_H_

#include "common/config/file/values.h"
#include "common/config/train_config.h"

namespace shoal::config_value {

// The value of train.class_weights: the word `balanced`, or a mapping from classes to weights. Only
// a worker, which reads the data, can check the classes' names.
Kind<ClassWeights> WeightsOfClasses();

}  // namespace shoal::config_value

#endif  // COMMON_CONFIG_FILE_CLASS_WEIGHTS_KEY_H_
