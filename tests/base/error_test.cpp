#include "headrace/error.hpp"

#include <gtest/gtest.h>

#include <cerrno>
#include <map>

namespace headrace::test {
namespace {

TEST(Error, FromErrnoKeepsTheContextTheCauseAndTheNumber) {
  const Error error = Error::from_errno(ENOENT, "/data/kv.bin: cannot open");
  EXPECT_STREQ(error.what(), "/data/kv.bin: cannot open: No such file or directory");
  EXPECT_EQ(error.code(), Code::not_found);
  EXPECT_EQ(error.system_errno(), ENOENT);
}

TEST(Error, ErrnosThatCallersHandleDifferentlyGetDifferentCodes) {
  const std::map<int, Code> cases = {
      {EACCES, Code::permission_denied}, {EROFS, Code::read_only}, {EBUSY, Code::busy},
      {ENOSPC, Code::no_space},          {EDQUOT, Code::no_space}, {ECANCELED, Code::canceled},
      {EOPNOTSUPP, Code::unsupported},   {EIO, Code::io},          {ENODATA, Code::io}};
  for (const auto& [number, code] : cases) {
    EXPECT_EQ(Error::from_errno(number, "").code(), code) << number;
  }
}

TEST(Error, EveryCodeHasItsPublishedName) {
  std::string names;
  for (int code = 0; code <= static_cast<int>(Code::unsupported); ++code) {
    names.append(to_string(static_cast<Code>(code))).append(" ");
  }
  EXPECT_EQ(names,
            "invalid_argument not_found permission_denied out_of_range misaligned read_only busy "
            "has_data no_space io corrupt canceled timed_out unreachable unsupported ");
}

}  // namespace
}  // namespace headrace::test
