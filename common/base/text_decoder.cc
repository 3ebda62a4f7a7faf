#include "common/base/text_decoder.h"

#include <unicode/ucnv.h>

#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

// No byte-order mark or character has more bytes.
constexpr size_t kLongestCharacter = 4;
// ICU counts bytes in 32 bits, so it gets a large file in slices.
constexpr size_t kSliceBytes = 64 << 10;

// Returns the encoding that a byte-order mark at the start of `bytes` declares, or "" without one.
std::string_view EncodingOfMark(std::string_view bytes) {
  UErrorCode error = U_ZERO_ERROR;
  const std::string_view start = bytes.substr(0, kLongestCharacter);
  const char* const found = ucnv_detectUnicodeSignature(
      start.data(), static_cast<int32_t>(start.size()), nullptr, &error);
  // ICU also knows signatures, such as UTF-7's, with which ordinary text may begin.
  for (const std::string_view name : {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"}) {
    if (found != nullptr && name == found) return name;
  }
  return "";
}

}  // namespace

// ICU's conversion from one encoding to UTF-8, set to stop at the first bytes that do not fit.
class TextDecoder::Converter {
 public:
  // Returns null if ICU knows no encoding of that name.
  static std::unique_ptr<Converter> Open(const std::string& name) {
    auto converter = std::make_unique<Converter>();
    UErrorCode error = U_ZERO_ERROR;
    converter->from_.adoptInstead(ucnv_open(name.c_str(), &error));
    converter->to_.adoptInstead(ucnv_open("UTF-8", &error));
    ucnv_setToUCallBack(converter->from_.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr,
                        nullptr, &error);
    ucnv_setFromUCallBack(converter->to_.getAlias(), UCNV_FROM_U_CALLBACK_STOP, nullptr, nullptr,
                          nullptr, &error);
    if (error > U_ZERO_ERROR) converter.reset();
    return converter;
  }

  bool NeedsByteOrder() const {
    const UConverterType type = ucnv_getType(from_.getAlias());
    return type == UCNV_UTF16 || type == UCNV_UTF32;
  }

  // Appends the text up to the first fault, and returns whether there was none.
  bool Convert(std::string_view bytes, bool last, std::string& text) {
    const char* next = bytes.empty() ? "" : bytes.data();
    const char* const end = next + bytes.size();
    std::array<char, 4 * kPivotUnits> block;
    char* written = nullptr;
    UErrorCode error = U_BUFFER_OVERFLOW_ERROR;
    while (error == U_BUFFER_OVERFLOW_ERROR) {
      error = U_ZERO_ERROR;
      written = block.data();
      ucnv_convertEx(to_.getAlias(), from_.getAlias(), &written, block.data() + block.size(), &next,
                     end, pivot_.data(), &pivot_read_, &pivot_written_,
                     pivot_.data() + pivot_.size(), /*reset=*/0, last ? 1 : 0, &error);
      text.append(block.data(), written);
    }
    if (error <= U_ZERO_ERROR) return true;
    // The text right before the fault is still in the pivot, and it decides the fault's line.
    error = U_ZERO_ERROR;
    written = block.data();
    const UChar* rest = pivot_read_;
    ucnv_fromUnicode(to_.getAlias(), &written, block.data() + block.size(), &rest, pivot_written_,
                     nullptr, /*flush=*/0, &error);
    text.append(block.data(), written);
    return false;
  }

  // Names the first byte at which Convert failed.
  std::string DescribeFault() const {
    std::array<char, 32> bytes;
    auto length = static_cast<int8_t>(bytes.size());
    UErrorCode error = U_ZERO_ERROR;
    ucnv_getInvalidChars(from_.getAlias(), bytes.data(), &length, &error);
    if (error > U_ZERO_ERROR || length == 0) return "a character";
    return absl::StrFormat("byte \\x%02x", static_cast<uint8_t>(bytes[0]));
  }

 private:
  static constexpr size_t kPivotUnits = 4096;

  icu::LocalUConverterPointer from_;
  icu::LocalUConverterPointer to_;
  std::array<UChar, kPivotUnits> pivot_ = {};  // ICU's intermediate text, in UTF-16.
  UChar* pivot_read_ = pivot_.data();
  UChar* pivot_written_ = pivot_.data();
};

TextDecoder::TextDecoder(std::string path, std::optional<EncodingKey> key)
    : path_(std::move(path)), key_(std::move(key)) {}

TextDecoder::~TextDecoder() = default;

absl::StatusOr<size_t> TextDecoder::Decode(std::string_view bytes, bool last, std::string& text) {
  // The first call that takes bytes must see the whole mark, and the last the final character.
  if (!last && bytes.size() <= kLongestCharacter) return size_t{0};
  if (converter_ == nullptr) RETURN_IF_ERROR(Start(bytes));
  if (!last) bytes.remove_suffix(kLongestCharacter);
  const size_t size_before = text.size();
  std::string piece;
  for (size_t at = 0; at == 0 || at < bytes.size(); at += kSliceBytes) {
    piece.clear();
    const bool ends_file = last && at + kSliceBytes >= bytes.size();
    const bool fits = converter_->Convert(bytes.substr(at, kSliceBytes), ends_file, piece);
    RETURN_IF_ERROR(Append(piece, text));
    if (!fits) {
      return Fault(absl::StrCat(converter_->DescribeFault(), " is not ", Printable(encoding_)),
                   "windows-1252", text);
    }
  }
  if (last) AppendLoneReturns(text);
  // `copy a+b` on Windows ends a file with this character.
  if (last && text.size() > size_before && text.back() == '\x1A') text.pop_back();
  return bytes.size();
}

absl::Status TextDecoder::Start(std::string_view bytes) {
  const std::string_view declared = EncodingOfMark(bytes);
  has_mark_ = !declared.empty();
  if (key_ && !key_->name.empty()) {
    encoding_ = key_->name;
    const std::unique_ptr<Converter> named = Converter::Open(encoding_);
    if (named == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat(
          Printable(key_->place), ": ", Quoted(encoding_),
          " is not an encoding that ICU knows, such as utf-8, windows-1252 or shift_jis"));
    }
    if (named->NeedsByteOrder() && !has_mark_ && !bytes.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat(Printable(path_), ":1: has no byte-order mark, so ", Printable(key_->place),
                       " must give the order of the bytes, as utf-16le and utf-16be do"));
    }
  }
  if (has_mark_) encoding_ = declared;
  converter_ = Converter::Open(encoding_);
  return converter_ != nullptr ? absl::OkStatus() : absl::ResourceExhaustedError("out of memory");
}

absl::Status TextDecoder::Append(std::string_view piece, std::string& text) {
  while (at_start_ && !piece.empty()) at_start_ = absl::ConsumePrefix(&piece, "\uFEFF");
  const size_t nul = piece.find('\0');
  piece = piece.substr(0, nul);
  while (!piece.empty()) {
    if (absl::ConsumePrefix(&piece, "\r")) {
      ++pending_returns_;
      continue;
    }
    // Text that was converted for Windows twice has two CRs before each LF.
    if (piece.front() == '\n') pending_returns_ = 0;
    AppendLoneReturns(text);
    const std::string_view run = piece.substr(0, piece.find('\r'));
    if (!lone_return_ends_lines_.has_value() && absl::StrContains(run, '\n')) {
      lone_return_ends_lines_ = false;
    }
    for (size_t at = 0; (at = run.find('\n', at)) != std::string_view::npos; ++at) ++line_;
    text.append(run);
    piece.remove_prefix(run.size());
  }
  if (nul == std::string_view::npos) return absl::OkStatus();
  return Fault(absl::StrCat("holds a NUL byte, so this is not text in ", Printable(encoding_)),
               "utf-16le", text);
}

void TextDecoder::AppendLoneReturns(std::string& text) {
  if (pending_returns_ == 0) return;
  const bool end_lines = lone_return_ends_lines_.value_or(true);
  lone_return_ends_lines_ = end_lines;
  if (end_lines) line_ += pending_returns_;
  text.append(std::exchange(pending_returns_, 0), end_lines ? '\n' : '\r');
}

absl::Status TextDecoder::Fault(std::string_view cause, std::string_view example,
                                std::string& text) {
  AppendLoneReturns(text);
  std::string advice = "; save the file as UTF-8";
  if (has_mark_) {
    advice = ", which the file's byte-order mark declares; correct the line";
  } else if (key_) {
    advice = absl::StrCat("; set data.encoding to the file's encoding, such as ", example,
                          ", or save the file as UTF-8");
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Printable(path_), ":", line_, ": ", cause, advice));
}

}  // namespace shoal
