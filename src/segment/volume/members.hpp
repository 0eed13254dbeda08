#pragma once

// Opening a volume's members, and checking them against its descriptor and each other.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "segment/opening.hpp"
#include "segment/volume/descriptor.hpp"

namespace headrace::detail {

using Members = std::vector<std::shared_ptr<Storage>>;

/// Opens each through the guards of its kind. Relative paths start at `folder`.
Members open_members(const Descriptor& volume, const std::filesystem::path& folder, Mode mode,
                     const OpenOptions& options, const Action& action);

/// Refuses a member that is listed twice, is not the one that was recorded, is too small, or does
/// not suit the stripe.
void check_members(const Descriptor& volume, const Members& members, const Action& action);

/// What tells a file or a device from others across boots and renames. Empty if nothing does.
std::string identity_of(const Storage& member);

}  // namespace headrace::detail
