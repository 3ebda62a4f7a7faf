#include "worker/io/tokenizer/post_processor.h"

#include <string>

namespace shoal {

Json BertPostProcessor(const TokenizerSpec& spec) {
  const auto part = [](const char* kind, const std::string& id, int type) {
    return Json{{kind, {{"id", id}, {"type_id", type}}}};
  };
  const Json single = {part("SpecialToken", spec.cls_token, 0), part("Sequence", "A", 0),
                       part("SpecialToken", spec.sep_token, 0)};
  Json pair = single;
  pair.push_back(part("Sequence", "B", 1));
  pair.push_back(part("SpecialToken", spec.sep_token, 1));
  Json special;
  for (const std::string& token : {spec.cls_token, spec.sep_token}) {
    special[token] = {{"id", token},
                      {"ids", Json::array({spec.AddedId(token)})},
                      {"tokens", Json::array({token})}};
  }
  return {{"type", "TemplateProcessing"},
          {"single", single},
          {"pair", pair},
          {"special_tokens", special}};
}

bool IsBertPostProcessor(const Json& processor, const TokenizerSpec& spec) {
  if (Member(processor, "type") == "BertProcessing") {
    const auto with_id = [&](const std::string& token) {
      return Json::array({token, spec.AddedId(token)});
    };
    return Member(processor, "cls") == with_id(spec.cls_token) &&
           Member(processor, "sep") == with_id(spec.sep_token);
  }
  const Json bert = BertPostProcessor(spec);
  for (const char* key : {"type", "single", "pair"}) {
    if (Member(processor, key) != Member(bert, key)) return false;
  }
  // A template may list further special tokens that it does not use.
  for (const std::string& token : {spec.cls_token, spec.sep_token}) {
    const Json& ids = Member(Member(Member(processor, "special_tokens"), token), "ids");
    if (ids != Json::array({spec.AddedId(token)})) return false;
  }
  return true;
}

}  // namespace shoal
