#ifndef PS_CHECKPOINT_PIECE_JSON_H_
#define PS_CHECKPOINT_PIECE_JSON_H_

#include <nlohmann/json.hpp>

#include "ps/checkpoint/index.h"
#include "ps/checkpoint/piece_list.h"

namespace shoal::ps {

nlohmann::ordered_json PiecesJson(const PieceList& pieces);

// Throws, as the JSON reader around it does, unless the lists have the lengths that `index` needs.
PieceList PiecesFromJson(const nlohmann::json& json, const Index& index);

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_PIECE_JSON_H_
