// Arrow's JSON reader cannot do this job. It refuses an array of objects, comments, and a key that
// has numbers in some rows and strings in others. It reads the labels 3.1 and 3.10 as one number,
// and its errors count objects rather than lines.
#ifndef WORKER_IO_FILES_JSON_OBJECTS_H_
#define WORKER_IO_FILES_JSON_OBJECTS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/io/files/json_file.h"

namespace shoal {

// Returns `text` without the spaces and comments at its start, and without the byte-order marks
// that files joined with `cat` leave there.
std::string_view SkipJsonFiller(std::string_view text);

// Whether `text` starts as objects do, and not as a table whose first cell is in braces.
bool LooksLikeJsonLines(std::string_view text);

// Reads JSON objects one by one: each on a line, or spread over lines, or all in one array. Blank
// lines and comments after // or # may stand between them. NaN and Infinity count as null.
class JsonObjects {
 public:
  static constexpr int kMaxKeys = 16384;

  // `text` is the file at `path` from `first_line` on, and must outlive the reader. `max_bytes` is
  // for one object.
  JsonObjects(std::string path, std::string_view text, int64_t first_line, int64_t max_bytes);

  // Makes Next read numbers as ParseKeepingSpellings does.
  void KeepSpellings() { keeps_spellings_ = true; }

  // Moves to the next object, and returns false after the last.
  absl::StatusOr<bool> Next();

  const Json& object() const { return object_; }
  int64_t line() const { return object_line_; }
  // Returns the object's file and line, and its index if it is in an array, which may be one line.
  std::string place() const;

 private:
  struct Extent {
    size_t bytes = 0;
    size_t members = 0;
    std::vector<size_t> words;  // Where NaN or an infinity may start.
  };

  void MoveTo(std::string_view later);
  // Finds the object's end, or a place by which it has gone wrong, and checks the limits before
  // anything is built.
  absl::StatusOr<Extent> Measure() const;

  std::string path_;
  std::string_view rest_;
  int64_t line_;
  int64_t max_bytes_;
  int64_t object_line_ = 0;
  int64_t index_ = -1;
  bool in_array_ = false;
  bool keeps_spellings_ = false;
  Json object_;
};

}  // namespace shoal

#endif  // WORKER_IO_FILES_JSON_OBJECTS_H_
