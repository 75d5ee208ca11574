// With no config, each Unix user is a tenant. tests/package/users_test.sh has
// real ones.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <vector>

#include "server/rpc/socket_owner.h"
#include "tests/access/fixture.h"

namespace polaris::server {
namespace {

std::shared_ptr<const Identity> IdentityOf(
    const TenantRegistry& roster, const std::optional<UnixUser>& user) {
  return roster.Identify({.on_this_machine = true, .user = user}).value();
}

TEST(LocalUsers, OnlyTheDaemonsOwnAndRootAreAdministrators) {
  const TenantRegistry roster({});
  const uid_t other = geteuid() + 1;
  const auto tenant = [&](const std::optional<UnixUser>& user) {
    const Tenant& found = *IdentityOf(roster, user)->tenant();
    EXPECT_EQ(found.settings()->sessions, limits::kSessions);
    return found.name() + (found.settings()->administrator ? "!" : "");
  };
  EXPECT_EQ(tenant(UnixUser{geteuid(), "me"}), "default!");
  EXPECT_THAT(tenant(UnixUser{0, "root"}), testing::EndsWith("!"));
  EXPECT_EQ(tenant(UnixUser{other, "ann"}), "ann");
  EXPECT_EQ(tenant(std::nullopt), "anonymous");
  // Names that are taken, or that are not plain text.
  for (uid_t id = other + 1;
       const char* name : {"ann", "default", "anonymous", "", "a\n"}) {
    EXPECT_EQ(tenant(UnixUser{id, name}), absl::StrCat("uid:", id));
    ++id;
  }
  EXPECT_EQ(IdentityOf(roster, UnixUser{other, "renamed"})->tenant()->name(),
            "ann");
}

TEST(LocalUsers, ThoseWhoHaveLeftMakeRoomForMore) {
  const TenantRegistry roster({});
  std::vector<std::shared_ptr<const Identity>> present;
  uid_t id = geteuid();
  while (present.size() < limits::kLocalUsers) {
    present.push_back(IdentityOf(roster, UnixUser{++id, ""}));
  }
  const TenantRegistry::Evidence newcomer{.user = UnixUser{++id, ""}};
  EXPECT_THAT(roster.Identify(newcomer), IsExhausted("Unix users"));
  present.pop_back();
  EXPECT_THAT(roster.Identify(newcomer), IsOk());
}

// Linux shows a closed socket as root's.
TEST(LocalUsers, ASocketThatItsProgramHasClosedIsNobodys) {
  const auto listener =
      Listener::Bind({"", "127.0.0.1", 0}, {}, absl::OkStatus()).value();
  std::promise<int> accepted;
  listener->Start([&](int /*listening*/, int connection) {
    accepted.set_value(connection);
  });
  const SocketName name = listener->address().Resolve().value()[0];
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(connect(client, name.get(), name.size), 0);
  const int connection = accepted.get_future().get();
  EXPECT_EQ(UserAtFarEnd(connection), geteuid());
  close(client);
  EXPECT_EQ(UserAtFarEnd(connection), std::nullopt);
  close(connection);
}

using LocalUsersTest = AccessFixture;

TEST_F(LocalUsersTest, ALoneUserIsTheAdministratorOnEachKindOfAddress) {
  options_.config = options_.tls.client_ca = "";
  const TlsFiles::Set tls = options_.tls;
  // Short, as the path of a socket must be.
  const std::string path = absl::StrCat("/tmp/polaris-users-", getpid());
  for (const Address& address :
       {Address{"", "127.0.0.1", 0}, Address{path, "", 0}}) {
    for (const TlsFiles::Set& files : {tls, TlsFiles::Set()}) {
      options_.listen = address;
      options_.tls = files;
      server_.reset();
      Start();
      const auto listed =
          Ask<v1::ListSessionsResponse>(Connect(), "ListSessions");
      ASSERT_THAT(listed, IsOk());
      ASSERT_EQ(listed->tenants_size(), 1);
      EXPECT_EQ(listed->tenants(0).name(), "default");
      EXPECT_THAT(Ask(Connect(), "EndSession"), IsInvalid("no open session"));
    }
  }
  server_.reset();
  options_.tls = tls;
  options_.socket.mode = 0660;
  EXPECT_THAT(Server::Start(cards_, options_),
              IsInvalid("cannot be told apart"));
}

}  // namespace
}  // namespace polaris::server
