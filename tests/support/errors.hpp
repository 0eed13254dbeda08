#pragma once

#include <gmock/gmock.h>

#include <string>

#include "headrace/error.hpp"

namespace headrace::test {

/// Matches a callable that throws `Error` with this code and with `text` in its message.
inline auto Fails(Code code, const std::string& text = "") {
  return ::testing::Throws<Error>(
      ::testing::AllOf(::testing::Property(&Error::code, code),
                       ::testing::Property(&Error::what, ::testing::HasSubstr(text))));
}

}  // namespace headrace::test
