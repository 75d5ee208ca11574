#include "base/text.h"

#include "base/address.h"
#include "base/bytes.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

TEST(ByteSize, EverySpellingOfAUnitMeansTheSame) {
  for (const char* text : {"8G", "8g", "8GB", "8Gi", "8GiB", "8 gib", " 8G\r\n",
                           "8192M", "8589934592", "8.0G", "8589934592B"}) {
    EXPECT_EQ(ParseByteSize(text).value_or(0), 8 * kGiB) << text;
  }
  EXPECT_EQ(ParseByteSize("1.5K").value_or(0), 1536);
}

TEST(ByteSize, AnythingElseIsRefusedByName) {
  for (const char* text :
       {"", "G", "-1", "1.5", "8X", "8GG", "1,024", "1.2.3K", "1e3"}) {
    EXPECT_THAT(ParseByteSize(text), IsInvalid(Quoted(text)));
  }
  EXPECT_THAT(ParseByteSize("16777216T"), IsInvalid("too large"));
}

TEST(Duration, NeedsAUnitInAnyCase) {
  EXPECT_EQ(ParseDuration(" 10 S\r").value(), absl::Seconds(10));
  EXPECT_EQ(ParseDuration("1 Hour 30min").value(), absl::Minutes(90));
  EXPECT_EQ(ParseDuration("2 minutes 5 sec").value(), absl::Seconds(125));
  for (const char* text : {"10", "0s", "-1s", "inf", ""}) {
    EXPECT_THAT(ParseDuration(text), IsInvalid("with a unit")) << text;
  }
}

TEST(Printable, LeavesNoControlCharacter) {
  EXPECT_EQ(Printable("a\n\x1b[2J\xc2\x9b é"), R"(a\n\x1b[2J\xc2\x9b é)");
}

TEST(Quoted, CutsLongTextBetweenCharacters) {
  const std::string start(199, 'a');
  EXPECT_EQ(Quoted(start + "ééé"), "\"" + start + "...\"");
}

TEST(Address, ReadsWhatPeopleType) {
  for (const auto& [text, meaning] :
       {std::pair{" LocalHost:80\r", "localhost:80"},
        {"host", "host:7410"},
        {"::1", "[::1]:7410"},
        {"[::1]", "[::1]:7410"},
        {"[::1]:5", "[::1]:5"},
        {"UNIX:///a/B", "unix:/a/B"}}) {
    EXPECT_EQ(Address::Parse(text).value().ToString(), meaning);
  }
  for (const char* text :
       {"", ":80", "a:", "a:65536", "a:b", "[::1", "unix:", "http://a:1"}) {
    EXPECT_THAT(Address::Parse(text), IsInvalid("not an address")) << text;
  }
}

}  // namespace
}  // namespace polaris
