#include "server/catalogue/catalogue.h"

#include <sys/stat.h>

#include <set>

#include "server/catalogue/folder.h"
#include "tests/support/folder.h"
#include "tests/support/testing.h"
#include "xclbin/reader.h"
#include "xclbin/writer.h"

namespace polaris::server {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kAddRules[] =
    "version: 1\nkernel { name: 'add' buffer { name: 'x' bytes: '4' } }\n";

std::string Xclbin(uint8_t uuid, const std::vector<std::string>& kernels,
                   const std::string& platform = "card") {
  xclbin::Metadata metadata{platform, {{"DDR[0]", kMiB}}, {}};
  metadata.uuid.fill(uuid);
  for (const std::string& name : kernels) {
    metadata.kernels.push_back(
        {name,
         {{"x", xclbin::Parameter::Kind::kBuffer, 0, "int*"}},
         {{name + "_1", {{0}}}}});
  }
  xclbin::AssignAddresses(metadata);
  return xclbin::Write(metadata);
}

class CatalogueTest : public testing::Test {
 protected:
  std::vector<std::string> Served() {
    read_ = xclbins_.Read().value();
    std::vector<std::string> names;
    for (const auto& each : read_.xclbins) names.push_back(each->name);
    return names;
  }

  const TemporaryFolder folder_;
  XclbinFolder xclbins_{folder_.path(), {}};
  XclbinFolder::Contents read_;
};

TEST_F(CatalogueTest, EachBadFileIsNamedAndTheRestAreServed) {
  folder_.Write("a.xclbin", Xclbin(1, {"add"}).substr(0, 600));
  folder_.Write("b.xclbin", Xclbin(2, {"add"}));
  folder_.Write("b.txtpb", "version: 1\nkernel { nome: 'add' }");
  folder_.Write("c.xclbin", Xclbin(3, {"add"}));
  folder_.Write("d.xclbin", Xclbin(3, {"add"}));
  folder_.Write("e.xclbin", Xclbin(3, {"other"}));
  ASSERT_EQ(mkfifo((folder_.path() / "f.xclbin").c_str(), 0600), 0);
  folder_.Write("misnamed.txtpb", kAddRules);
  folder_.Write(".partial.xclbin", "");
  folder_.Write("notes.txt", "");
  EXPECT_THAT(Served(), ElementsAre("c"));
  EXPECT_THAT(read_.complaints,
              ElementsAre(AllOf(HasSubstr("a.xclbin"), HasSubstr("truncated")),
                          HasSubstr("b.txtpb: line 2"),
                          HasSubstr("c.xclbin has no size rule for add"),
                          HasSubstr("the same as xclbin c"), HasSubstr("UUID"),
                          HasSubstr("regular file"),
                          HasSubstr("misnamed.txtpb is not used")));
}

TEST_F(CatalogueTest, RulesThatLeaveATypeInDoubtAreServedWithAWarning) {
  xclbin::Metadata metadata = xclbin::Read(Xclbin(1, {"add"})).value();
  metadata.kernels[0].parameters.push_back(
      {"n", xclbin::Parameter::Kind::kUint, 4, "unsigned int"});
  xclbin::AssignAddresses(metadata);
  folder_.Write("a.xclbin", xclbin::Write(metadata));
  folder_.Write("a.txtpb", kAddRules);
  EXPECT_THAT(Served(), ElementsAre("a"));
  EXPECT_THAT(read_.complaints, ElementsAre(HasSubstr("the type of add's n")));
}

TEST_F(CatalogueTest, RulesAreFoundAsPeopleNameAndSaveThem) {
  folder_.Write("A.XCLBIN", Xclbin(1, {"add"}));
  folder_.Write("a.TXTPB", kAddRules);
  folder_.Write("b.v2.awsxclbin", Xclbin(2, {"add"}));
  folder_.Write("b.v2.txtpb", std::string("\xef\xbb\xbf\r\n") + kAddRules);
  folder_.Write("c.xclbin", Xclbin(3, {"add"}));
  folder_.Write("c.xclbin.txtpb", std::string(kAddRules) + "stateful: true");
  folder_.Write("d.xclbin", Xclbin(4, {"add"}));
  folder_.Write("d.textproto", kAddRules);
  folder_.Write("e.xclbin", Xclbin(5, {"add"}));
  folder_.Write("e.PBTXT", kAddRules);
  ASSERT_THAT(Served(), ElementsAre("A", "b.v2", "c", "d", "e"));
  EXPECT_THAT(read_.complaints, ElementsAre());
  for (const auto& each : read_.xclbins) {
    EXPECT_TRUE(each->rules[0]) << each->name;
    EXPECT_EQ(each->stateful, each->name == "c");
  }
}

TEST_F(CatalogueTest, RulesThatAreMissingMisnamedOrThereTwiceAreNamed) {
  folder_.Write("a.xclbin", Xclbin(1, {"add", "sub", "mul"}));
  folder_.Write("a.txtpb", kAddRules);
  folder_.Write("a.xclbin.info", "");
  folder_.Write("b.xclbin", Xclbin(2, {"add"}));
  folder_.Write("b.txtpb.txt", kAddRules);
  folder_.Write("c.xclbin", Xclbin(3, {"add"}));
  folder_.Write("c.txtpb", kAddRules);
  folder_.Write("c.pbtxt", kAddRules);
  EXPECT_THAT(Served(), ElementsAre("a", "b"));
  EXPECT_THAT(read_.complaints,
              ElementsAre(HasSubstr("a.xclbin has no size rule for sub, mul,"),
                          HasSubstr("b.xclbin has no size rule for add,"),
                          HasSubstr("in both c.pbtxt and c.txtpb"),
                          HasSubstr("b.txtpb.txt is not used")));
}

TEST_F(CatalogueTest, ContentKeepsItsIdentityAndAUuidItsContent) {
  folder_.Write("a.xclbin", Xclbin(1, {"add"}));
  Served();
  const auto first = read_.xclbins[0]->image;
  std::filesystem::rename(folder_.path() / "a.xclbin",
                          folder_.path() / "b.xclbin");
  ASSERT_THAT(Served(), ElementsAre("b"));
  EXPECT_EQ(read_.xclbins[0]->image, first);
  folder_.Write("b.xclbin", Xclbin(1, {"changed"}));
  EXPECT_THAT(Served(), ElementsAre());
}

TEST_F(CatalogueTest, ANameResolvesAmongWhatTheDeviceAndTheTenantMayUse) {
  folder_.Write("a.xclbin", Xclbin(1, {"add", "only_a"}));
  folder_.Write("b.xclbin", Xclbin(2, {"add"}));
  folder_.Write("foreign.xclbin", Xclbin(3, {"add", "only_a"}, "other"));
  folder_.Write("secret.xclbin", Xclbin(4, {"add", "hidden"}));
  Served();
  const Catalogue catalogue(read_.xclbins, [](const xclbin::Metadata& each) {
    return each.platform == "card" ? absl::OkStatus()
                                   : absl::InvalidArgumentError("wrong card");
  });
  const auto resolve =
      [&](const char* kernel, const char* xclbin,
          const std::set<std::string>& used = {}) -> std::string {
    const auto entry = catalogue.Resolve(
        {kernel, xclbin,
         [](const std::string& name) { return name != "secret"; },
         [&](const std::string& name) { return used.contains(name); }});
    return entry.ok() ? entry->xclbin->name : entry.status().ToString();
  };
  EXPECT_EQ(resolve("only_a", ""), "a");
  EXPECT_EQ(resolve("add", "b", {"a"}), "b");
  EXPECT_EQ(resolve("add", "", {"b", "secret"}), "b");
  EXPECT_THAT(resolve("add", "", {"a", "b"}),
              HasSubstr("several xclbins: a, b;"));
  EXPECT_THAT(resolve("add", ""), HasSubstr("several xclbins: a, b;"));
  EXPECT_THAT(resolve("hidden", ""), HasSubstr("UNIMPLEMENTED: has no kernel"));
  EXPECT_THAT(resolve("hidden", "secret"), HasSubstr("PERMISSION_DENIED"));
  EXPECT_THAT(resolve("add", "foreign"), HasSubstr("wrong card"));
  EXPECT_THAT(resolve("add", "a.xclbin"), HasSubstr("has no xclbin"));
  EXPECT_THAT(resolve("only_a", "b"), HasSubstr("in xclbin \"b\""));
}

}  // namespace
}  // namespace polaris::server
