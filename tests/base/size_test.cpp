#include "headrace/size.hpp"

#include <map>

#include "support/errors.hpp"

namespace headrace::test {
namespace {

void expect_sizes(const std::map<std::string, std::uint64_t>& cases) {
  for (const auto& [text, bytes] : cases) EXPECT_EQ(parse_size(text), bytes) << text;
}

void expect_refused(std::initializer_list<std::string> texts, const std::string& why) {
  for (const std::string& text : texts) {
    EXPECT_THAT([&] { parse_size(text); }, Fails(Code::invalid_argument, why)) << text;
  }
}

TEST(Size, PlainNumbersAreDecimalBytes) {
  expect_sizes({{"0", 0}, {"4096", 4096}, {"010", 10}, {"512B", 512}, {" 7 bytes\n", 7}});
}

TEST(Size, BareLettersAndIecUnitsAreBinary) {
  expect_sizes({{"4k", 4096},
                {"4K", 4096},
                {"4KiB", 4096},
                {"4kib", 4096},
                {"2Mi", 2097152},
                {"1 g", 1073741824},
                {"1T", 1099511627776}});
}

TEST(Size, SiUnitsAreDecimal) {
  expect_sizes({{"4kB", 4000}, {"4KB", 4000}, {"10mb", 10000000}, {"3.84 TB", 3840000000000}});
}

TEST(Size, FractionsAreExactAndRoundDown) {
  expect_sizes({{"1.5 GiB", 1610612736},
                {".5k", 512},
                {"4096.0", 4096},
                {"1.1k", 1126},
                // A double gets each of these wrong.
                {"1.001kB", 1001},
                {"9007199254740993", 9007199254740993},
                {"0.99999999999999999999999k", 1023},
                {"15.9999999999999999999999EiB", UINT64_MAX}});
}

TEST(Size, OverflowIsRefused) {
  expect_sizes({{"18446744073709551615", UINT64_MAX}});
  expect_refused({"18446744073709551616", "16EiB", "17179869184G", "18.5EB"}, "less than 16 EiB");
}

TEST(Size, NegativeAndAmbiguousFormsAreRefusedWithTheReason) {
  expect_refused({"-1", " -4k"}, "negative");
  expect_refused({"1,5G", "1,000"}, "comma");
  expect_refused({"10Gb"}, "write GiB or GB");
  expect_refused({"1.5", "0.5B", "0.0001k"}, "whole number of bytes");
}

TEST(Size, NonsenseIsRefusedWithExamples) {
  expect_refused({"", " ", "k", ".", "4.", "1..5k", "1.2.3", "4x", "4kk", "4 k B", "4 096", "1e3",
                  "0x10", "+4", "inf", "4iB"},
                 "such as 4096, 4k");
}

TEST(Size, IsPrintedInTheLargestUnitWithAtMostTwoDecimals) {
  const std::map<std::uint64_t, std::string> cases = {{0, "0 B"},
                                                      {1023, "1023 B"},
                                                      {1024, "1 KiB"},
                                                      {10000, "9.77 KiB"},
                                                      {kMiB - 1, "1 MiB"},
                                                      {100 * kMiB, "100 MiB"},
                                                      {3 * kGiB / 2, "1.5 GiB"},
                                                      {UINT64_MAX, "16 EiB"}};
  for (const auto& [bytes, text] : cases) EXPECT_EQ(format_size(bytes), text);
}

}  // namespace
}  // namespace headrace::test
