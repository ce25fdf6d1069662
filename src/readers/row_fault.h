#pragma once

#include <string>
#include <string_view>

#include "circuitsweep/error.h"

namespace circuitsweep {

// The causes by which dropped rows are counted.
namespace row_cause {
inline constexpr std::string_view kMalformed = "malformed";
inline constexpr std::string_view kMisaligned = "misaligned";  // Another tokenizer might line the prompts up.
inline constexpr std::string_view kEmptyPrompt = "empty prompt";
inline constexpr std::string_view kIdenticalPrompts = "identical prompts";
inline constexpr std::string_view kLongPrompt = "prompt too long";
inline constexpr std::string_view kLongAnswers = "answers too long";
inline constexpr std::string_view kUnknownToken = "token outside the vocabulary";
inline constexpr std::string_view kMissingAnswer = "missing answer";
inline constexpr std::string_view kAnswerBoundary = "unclear start of the answer";
inline constexpr std::string_view kAnswerInPrompt = "answer in the prompt";
inline constexpr std::string_view kInseparableAnswers = "inseparable answers";
inline constexpr std::string_view kBadPositions = "bad positions";
}  // namespace row_cause

// Why a row cannot be used.
struct RowFault {
  std::string_view cause;  // one of row_cause
  std::string message;
};

class BadRow : public InputError {
 public:
  BadRow(std::string_view cause, const std::string& message) : InputError(message), cause_(cause) {}
  std::string_view cause() const { return cause_; }

 private:
  std::string_view cause_;
};

// The message for a row that has no correct answer or, if it has one, no incorrect answer.
inline std::string missing_answer(bool has_correct) {
  return has_correct ? "no `incorrect` or `incorrect_idx`, which every metric but kl, logprob and top1 needs"
                     : "no `correct` or `correct_idx`, which every metric but kl needs";
}

inline RowFault fault_of(const InputError& error) {
  const auto* bad = dynamic_cast<const BadRow*>(&error);
  return {.cause = bad ? bad->cause() : row_cause::kMalformed, .message = error.what()};
}

}  // namespace circuitsweep
