#include <gtest/gtest.h>

#include <limits>

#include "page/escape.h"
#include "page/numbers.h"
#include "page/svg.h"

namespace circuitsweep::page {
namespace {

TEST(Text, OfUsersStaysText) {
  EXPECT_EQ(escape_markup("<a href='x'>&\"\n\x01\xff"), "&#60;a href=&#39;x&#39;&#62;&#38;&#34;  \uFFFD");
  EXPECT_EQ(escape_markdown("![a](b) | <i> `c` *d* _e_ $f$\n# g"),
            R"(!\[a\](b) \| \<i\> \`c\` \*d\* \_e\_ \$f\$ \# g)");
  EXPECT_EQ(escape_markdown("see http://www.a.org"), R"(see http\://www\.a.org)");
  EXPECT_EQ(escape_markdown("    1. x"), R"(1\. x)");
  EXPECT_EQ(escape_markdown("logit_diff: 0.5, eap-ig"), "logit_diff: 0.5, eap-ig");
  EXPECT_EQ(shortened("éééééééééé-9000", 9), "ééé…-9000");
}

TEST(Text, OfNumbers) {
  EXPECT_EQ(with_interval({-0.0001, -0.25, std::numeric_limits<double>::infinity()}), "0.000 (−0.250 to ∞)");
  EXPECT_EQ(counted(1234567.4, "edge"), "1,234,567 edges");
  EXPECT_EQ(counted(1, "seed"), "1 seed");
}

}  // namespace
}  // namespace circuitsweep::page
