#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "headrace/options.hpp"
#include "headrace/transport.hpp"

namespace headrace::detail {

/// Sizes of request that every rule treats alike. Both ends count.
struct Band {
  std::size_t index = 0;
  std::uint64_t least = 0;
  std::uint64_t most = 0;

  bool holds(std::uint64_t size) const { return size - least <= most - least; }
};

/// What the rules say of one kind of request.
struct Ruling {
  /// For people to read.
  std::string rule;
  /// Indices of transports, best first.
  std::vector<std::uint8_t> order{};
  /// The user asked for them by name.
  bool named = false;
};

/// An engine's transports, and its rules for choosing among them. It never changes.
class Rules {
 public:
  /// Throws for an unknown name, or if none of the allowed transports works here.
  explicit Rules(const EngineOptions& options);

  const std::vector<std::shared_ptr<Transport>>& transports() const { return transports_; }
  const std::vector<Band>& bands() const { return bands_; }

  const Band& band_of(std::uint64_t size) const {
    const Band* band = bands_.data();
    while (size > band->most) ++band;
    return *band;
  }

  Ruling match(SegmentKind segment, std::string_view memory, const Band& band) const;

 private:
  void check(const RouteRule& rule, std::size_t number, const EngineOptions& options) const;
  void require_one_that_works() const;

  std::vector<std::shared_ptr<Transport>> transports_;
  bool all_named_;
  std::vector<RouteRule> rules_;
  std::vector<Band> bands_;
};

}  // namespace headrace::detail
