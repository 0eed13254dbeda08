#include "runtime/settings.hpp"

#include <cstdlib>

#include "support/volume.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

using detail::resolve_settings;
using ::testing::ElementsAre;

// NOLINTBEGIN(concurrency-mt-unsafe): no engine is running when these change
class Settings : public ::testing::Test {
 protected:
  ~Settings() override {
    for (const char* name : set_) ::unsetenv(name);
  }

  void set(const char* name, const std::string& value) {
    ::setenv(set_.emplace_back(name), value.c_str(), 1);
  }

  EngineOptions from_file(std::string_view text) const {
    write_text(path, text);
    return resolve_settings({.config = path});
  }

  const TempDir folder;
  const std::string path = folder / "headrace.json";

 private:
  std::vector<const char*> set_;
};
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(Settings, ArgumentsComeBeforeTheEnvironmentAndThatBeforeTheFile) {
  write_text(path, R"({"staging": "8M", "threads": 3, "transports": ["aio"], "metrics": false})");
  set("HEADRACE_CONFIG", path);
  set("HEADRACE_THREADS", "5");
  set("HEADRACE_TRANSPORTS", "posix, aio");
  set("HEADRACE_LOG", "");
  const EngineOptions options = resolve_settings({.threads = 7});
  EXPECT_EQ(options.threads, 7);
  EXPECT_THAT(options.transports, ElementsAre("posix", "aio"));
  EXPECT_EQ(options.staging_bytes, 8 * kMiB);
  EXPECT_EQ(options.metrics, false);
  EXPECT_EQ(options.log, LogLevel::off);

  const RandomFile file(kPage);
  EXPECT_EQ(Engine().open(file.path).info().transport, "posix");
}

TEST_F(Settings, RoutesReadTheSameFromAFileAndFromAVariable) {
  const std::string routes =
      R"([{"segment": "Block", "memory": "cuda", "min_size": "1 MiB", "max_size": 4e6, "transports": "cufile,uring"}])";
  const EngineOptions first =
      from_file("\xEF\xBB\xBF// Ours.\r\n{\"log\": \"INFO\", \"routes\": " + routes + "}\r\n");
  EXPECT_EQ(first.log, LogLevel::info);
  set("HEADRACE_ROUTES", routes);
  for (const EngineOptions& options : {first, resolve_settings({})}) {
    ASSERT_EQ(options.routes.size(), 1);
    EXPECT_THAT(options.routes[0], ::testing::FieldsAre(SegmentKind::block, "cuda", kMiB, 4'000'000,
                                                        ElementsAre("cufile", "uring")));
  }
}

TEST_F(Settings, AMistakeNamesItsPlace) {
  EXPECT_THAT([&] { from_file("{\n\"stagin\": 1}"); },
              Fails(Code::invalid_argument,
                    path + ": cannot read the settings: line 2: unknown setting \"stagin\""));
  EXPECT_THAT([&] { from_file("{\"routes\": [\n{\"size\": 1}]}"); },
              Fails(Code::invalid_argument, "line 2: unknown key \"size\""));
  EXPECT_THAT([&] { from_file(R"({"config": "other.json"})"); },
              Fails(Code::invalid_argument, "cannot name another"));
  EXPECT_THAT([&] { Engine({.config = folder / "missing"}); }, Fails(Code::not_found, "missing"));
  EXPECT_THAT([&] { EngineOptions().set("routes", "\"[]\""); },
              Fails(Code::invalid_argument, "expected a list"));
  set("HEADRACE_METRICS", "maybe");
  EXPECT_THAT([] { Engine(); },
              Fails(Code::invalid_argument, "HEADRACE_METRICS: \"metrics\" is one of off, on"));
}

}  // namespace
}  // namespace headrace::test
