#ifndef MODELS_TESTING_TEST_CASES_H_
#define MODELS_TESTING_TEST_CASES_H_

#include <memory>
#include <string>
#include <vector>

#include "models/batch.h"
#include "models/model.h"
#include "models/vision/image_classifier.h"

namespace shoal {

struct ModelCase {
  std::string name;
  std::unique_ptr<Model> model;
  Batch batch;

  int tokens() const { return static_cast<int>(batch.token_ids.size()); }
};

// One classifier of each family, with blocks that have each kind of shortcut.
std::vector<ImageClassifierConfig> TinyImageClassifiers();

// The tiny classifiers, a tiny convnet and a tiny BERT with each head, each with a batch. They come
// with nothing frozen, with all tensors before each one frozen, and with each tensor frozen alone.
std::vector<ModelCase> AllModelCases();

}  // namespace shoal

#endif  // MODELS_TESTING_TEST_CASES_H_
