#include "vm/fabric.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "segment/block/topology.hpp"
#include "support/workbench.hpp"
#include "vm/devices.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;

/// Each target's number is its TCP port and its serial number.
unsigned next_number() {
  static unsigned number = 5000;
  return ++number;
}

}  // namespace

Fabric::Fabric(const std::string& backing, std::chrono::seconds patience)
    : patience_(patience), number_(std::to_string(next_number())) {
  fs::create_directories(subsystem_ / "namespaces/1");
  set(subsystem_ / "attr_allow_any_host", "1");
  set(subsystem_ / "attr_serial", number_);
  set(subsystem_ / "namespaces/1/device_path", backing);
  set(subsystem_ / "namespaces/1/enable", "1");
  fs::create_directory(port_);
  set(port_ / "addr_trtype", "tcp");
  set(port_ / "addr_adrfam", "ipv4");
  set(port_ / "addr_traddr", "127.0.0.1");
  set(port_ / "addr_trsvcid", number_);
  start_target();
  connect();
}

Fabric::~Fabric() {
  EXPECT_NO_THROW(disconnect());
  ::unlink((port_ / "subsystems" / nqn_).c_str());
  for (const fs::path& folder : {port_, subsystem_ / "namespaces/1", subsystem_}) {
    ::rmdir(folder.c_str());
  }
}

void Fabric::connect() {
  set("/dev/nvme-fabrics", fmt::format("transport=tcp,traddr=127.0.0.1,trsvcid={},nqn={},"
                                       "reconnect_delay=1,ctrl_loss_tmo={}",
                                       number_, nqn_, patience_.count()));
  for (const fs::path& controller : fs::directory_iterator("/sys/class/nvme")) {
    if (detail::first_line(controller / "subsysnqn") == nqn_) controller_ = controller;
  }
  node_ = await_namespace(number_);
}

void Fabric::disconnect() {
  if (!state().empty()) set(controller_ / "delete_controller", "1");
}

std::string Fabric::state() const {
  // Another controller may have its name by now.
  const bool ours = detail::first_line(controller_ / "subsysnqn") == nqn_;
  return ours ? detail::first_line(controller_ / "state") : "";
}

void Fabric::stop_target() const { fs::remove(port_ / "subsystems" / nqn_); }

void Fabric::start_target() const { fs::create_symlink(subsystem_, port_ / "subsystems" / nqn_); }

void Fabric::announce_size() const { set(subsystem_ / "namespaces/1/revalidate_size", "1"); }

}  // namespace headrace::test
