// Settings, routes and metrics.

#include <fstream>
#include <nlohmann/json.hpp>

#include "capi/fixture.hpp"

namespace headrace::test {
namespace {

using ::testing::HasSubstr;

class CRouting : public CApi {
 protected:
  void restart(const hr_engine_options& options) {
    hr_close(std::exchange(segment_, nullptr));
    hr_engine_destroy(engine_);
    ASSERT_TRUE(ok(hr_engine_create(&options, &engine_)));
    const hr_open_options direct{0, false, false, "bypass"};
    ASSERT_TRUE(ok(hr_open(engine_, bench_.file.path.c_str(), "r", &direct, &segment_)));
  }

  /// Reads all of the file, and gives the transport.
  std::string read_all() {
    EXPECT_TRUE(ok(hr_read(segment_, memory_.data(), kMiB, 0, nullptr, &batch_)));
    std::string transport = result().transport;
    EXPECT_TRUE(ok(finish()));
    EXPECT_TRUE(all_was_read());
    return transport;
  }

  std::string metrics(decltype(hr_metrics_json) format) const {
    char* text = nullptr;
    EXPECT_TRUE(ok(format(engine_, &text)));
    std::string copy = text;
    hr_text_destroy(text);
    return copy;
  }
};

TEST_F(CRouting, ARuleChoosesTheTransportAndIsExplained) {
  hr_engine_options options{};
  options.routes = R"([{"min_size": "64k", "transports": ["posix", "aio"]}])";
  restart(options);
  EXPECT_EQ(read_all(), "posix");

  const hr_request request{HR_READ, false, segment_, memory_.data() + 1, kMiB / 2, 0};
  const hr_explanation* found = nullptr;
  ASSERT_TRUE(ok(hr_explain(engine_, &request, &found)));
  hr_engine_destroy(std::exchange(engine_, nullptr));
  EXPECT_EQ(found->segment, bench_.file.path);
  EXPECT_STREQ(found->memory, "host");
  EXPECT_THAT(found->rule, HasSubstr("rule 1"));
  EXPECT_STREQ(found->transport, "posix");
  EXPECT_TRUE(found->staged);
  EXPECT_STREQ(found->buffering, "none");
  ASSERT_EQ(found->route_count, builtin_transports().size());
  for (const hr_route_choice& choice : std::span(found->route, found->route_count)) {
    const std::string_view name = choice.transport;
    EXPECT_EQ(*choice.passed_over_because == '\0', name == "posix") << name;
    EXPECT_STREQ(choice.mode, name == "cufile" ? "unprobed" : "") << name;
  }
  hr_explanation_destroy(found);
}

TEST_F(CRouting, MetricsCountAReadInBothFormats) {
  restart({});
  read_all();
  EXPECT_THAT(metrics(hr_metrics_json), HasSubstr(std::to_string(kMiB)));
  EXPECT_TRUE(nlohmann::json::accept(metrics(hr_metrics_json)));
  EXPECT_EQ(metrics(hr_metrics_json), engine_->engine.metrics().json());
  EXPECT_EQ(metrics(hr_metrics_prometheus), engine_->engine.metrics().prometheus());
}

TEST_F(CRouting, SettingsComeFromAFileUnlessTheyAreGiven) {
  const std::string config = bench_.file.folder / "settings.json";
  const std::string trace = bench_.file.folder / "trace.json";
  std::ofstream(config) << R"({"transports": ["posix"], "metrics": "on", "log": "off"})";
  hr_engine_options options{};
  options.config = config.c_str();
  options.metrics = "off";
  options.log = "info";
  options.trace = trace.c_str();
  ::testing::internal::CaptureStderr();
  restart(options);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("posix serves"));
  EXPECT_EQ(read_all(), "posix");
  EXPECT_EQ(metrics(hr_metrics_json), Metrics().json());
  hr_engine_destroy(std::exchange(engine_, nullptr));
  EXPECT_THAT(nlohmann::json::parse(std::ifstream(trace)).dump(), HasSubstr("posix"));
}

TEST_F(CRouting, BadSettingsAndRequestsAreNamed) {
  hr_engine* engine = nullptr;
  for (const auto setting : {&hr_engine_options::metrics, &hr_engine_options::log}) {
    hr_engine_options options{};
    options.*setting = "loud";
    EXPECT_TRUE(failed(hr_engine_create(&options, &engine), HR_INVALID_ARGUMENT, "loud"));
  }
  hr_engine_options options{};
  options.routes = R"([{"transports": ["pigeon"]}])";
  EXPECT_TRUE(failed(hr_engine_create(&options, &engine), HR_INVALID_ARGUMENT, "pigeon"));

  const hr_explanation* found = nullptr;
  hr_request request{HR_READ, false, segment_, memory_.data(), kPage, kMiB};
  EXPECT_TRUE(failed(hr_explain(engine_, &request, &found), HR_OUT_OF_RANGE, "its size"));
  request.segment = nullptr;
  EXPECT_TRUE(failed(hr_explain(engine_, &request, &found), HR_INVALID_ARGUMENT, "segment"));
}

}  // namespace
}  // namespace headrace::test
