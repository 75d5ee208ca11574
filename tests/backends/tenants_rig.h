// A daemon on XRT above the driver model, with several tenants.
#ifndef TESTS_BACKENDS_TENANTS_RIG_H_
#define TESTS_BACKENDS_TENANTS_RIG_H_

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/access/certificates.h"
#include "tests/backends/rig.h"
#include "tests/support/daemon.h"

namespace polaris {

class TenantsRig {
 public:
  static constexpr int kTenants = 4;

  // Of its kernels, only krnl_arrayAdd has a size rule.
  explicit TenantsRig(const xclbin::Metadata& xclbin,
                      Backend backend = Backend::kXrt)
      : rig_(backend), daemon_(Prepare(xclbin)) {}

  // A new session of a tenant, from 1 to kTenants.
  Device Open(int tenant) const {
    return Client({.server = daemon_.address(),
                   .token_file = files_.path() / absl::StrCat(tenant)})
        .OpenDevice();
  }
  ModelCards& cards() { return *rig_.cards(); }

 private:
  // Returns the daemon's flags.
  std::vector<std::string> Prepare(const xclbin::Metadata& xclbin) {
    rig_.Add("x", xclbin);
    rig_.folder().Write("x.txtpb", R"(version: 1 kernel { name: "krnl_arrayAdd"
        buffer { name: "a" bytes: "4 * n_elements" may_be_null: "1" }
        buffer { name: "b" bytes: "4 * n_elements" }
        buffer { name: "c" bytes: "4 * n_elements" } })");
    std::string config = "version: 1\n";
    for (int tenant = 1; tenant <= kTenants; ++tenant) {
      const std::string name = absl::StrCat(tenant);
      files_.Write(name, name);
      absl::StrAppend(&config, "tenant { name: '", name, "' upload: true ",
                      "token_sha256: '", Sha256(name), "' }\n");
    }
    files_.Write("config", config);
    return rig_.Flags({"--log_level=error",
                       "--config=" + (files_.path() / "config").string()});
  }

  const TemporaryFolder files_;
  Rig rig_;
  Daemon daemon_;
};

}  // namespace polaris

#endif  // TESTS_BACKENDS_TENANTS_RIG_H_
