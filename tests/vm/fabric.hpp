#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace headrace::test {

/// An NVMe over TCP target on the guest's loopback that exports one device, and a connection to it.
class Fabric {
 public:
  /// The kernel tries to reconnect each second, and gives up after `patience`.
  explicit Fabric(const std::string& backing,
                  std::chrono::seconds patience = std::chrono::seconds(600));
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric();

  /// The namespace, since the last `connect`.
  const std::string& node() const { return node_; }

  void connect();
  void disconnect();
  /// The controller's, such as "live" or "connecting". Empty once it is gone.
  std::string state() const;

  /// Drops the connection, and refuses new ones until `start_target`.
  void stop_target() const;
  void start_target() const;
  /// Tells the host that the backing device has another size.
  void announce_size() const;

 private:
  std::chrono::seconds patience_;
  std::string number_;
  std::string nqn_ = "nqn.2027-01.test.headrace:" + number_;
  std::filesystem::path subsystem_ = "/sys/kernel/config/nvmet/subsystems/" + nqn_;
  std::filesystem::path port_ = "/sys/kernel/config/nvmet/ports/" + number_;
  std::filesystem::path controller_;
  std::string node_;
};

}  // namespace headrace::test
