#include <cstring>

#include "capi/boundary.hpp"
#include "capi/conversions.hpp"

using headrace::detail::Call;
using headrace::detail::guarded;

namespace {

/// An `hr_explanation` with all that it points to.
class OwnedExplanation : public hr_explanation {
 public:
  explicit OwnedExplanation(headrace::Explanation found)
      : hr_explanation{}, found_(std::move(found)), route_(headrace::detail::to_c(found_.route)) {
    segment = found_.segment.c_str();
    memory = found_.memory.c_str();
    rule = found_.rule.c_str();
    transport = found_.transport.c_str();
    staged = found_.staged;
    buffering = to_string(found_.buffering).data();  // A literal.
    route = route_.data();
    route_count = route_.size();
  }

 private:
  const headrace::Explanation found_;
  const std::vector<hr_route_choice> route_;
};

hr_code give_metrics(const char* function, hr_engine* engine,
                     std::string (headrace::Metrics::*format)() const, char** text) {
  return guarded(function, [&](Call call) {
    char*& made = call.output(text, "text");
    const std::string formatted = (call.need(engine, "engine")->engine.metrics().*format)();
    made = new char[formatted.size() + 1];
    std::memcpy(made, formatted.c_str(), formatted.size() + 1);
  });
}

}  // namespace

hr_code hr_explain(hr_engine* engine, const hr_request* request,
                   const hr_explanation** explanation) {
  return guarded(__func__, [&](Call call) {
    const hr_explanation*& made = call.output(explanation, "explanation");
    const headrace::Request given = request_from_c(*call.need(request, "request"), 0, call);
    made = new OwnedExplanation(call.need(engine, "engine")->engine.explain(given));
  });
}

void hr_explanation_destroy(const hr_explanation* explanation) {
  delete static_cast<const OwnedExplanation*>(explanation);
}

hr_code hr_metrics_json(hr_engine* engine, char** text) {
  return give_metrics(__func__, engine, &headrace::Metrics::json, text);
}

hr_code hr_metrics_prometheus(hr_engine* engine, char** text) {
  return give_metrics(__func__, engine, &headrace::Metrics::prometheus, text);
}

void hr_text_destroy(char* text) { delete[] text; }
