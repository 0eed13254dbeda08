// The command line's grammar. This file alone compiles CLI11.

#include "cli/run.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <span>

#include "cli/commands.hpp"
#include "headrace/transport.hpp"

namespace headrace::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

using Action = std::function<Report()>;

/// Unlike `strtoull`, refuses a sign, a prefix and anything that follows the number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc{} && stop == end ? std::optional(number) : std::nullopt;
}

/// Adds an option that `take` reads. The `invalid_argument` that it throws is wrong usage.
CLI::Option* add_value(CLI::App& command, const std::string& name, const std::string& help,
                       const std::function<void(const std::string&)>& take) {
  const auto checked = [name, take](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      if (error.code() != Code::invalid_argument) throw;
      throw UsageError(fmt::format("{}: {}", name, error.what()));
    }
  };
  return command.add_option_function<std::string>(name, checked, help);
}

template <typename Number>
void add_number(CLI::App& command, const std::string& name, Number& value, Number least,
                Number most, const std::string& help) {
  add_value(command, name, help, [&value, least, most](const std::string& text) {
    const auto number = parse_number<Number>(text);
    const bool in_range = number && *number >= least && *number <= most;  // False for a NaN.
    if (!in_range) {
      throw UsageError(fmt::format("'{}' is not a {}number from {} to {}", text,
                                   std::is_integral_v<Number> ? "whole " : "", least, most));
    }
    value = *number;
  })->type_name("N");
}

template <typename Size>
CLI::Option* add_size(CLI::App& command, const std::string& name, Size& value,
                      const std::string& help) {
  const auto take = [&value](const std::string& text) {
    value = parse_size(text);
    if (value == 0U) throw UsageError("must be at least one byte");
  };
  return add_value(command, name, help, take)->type_name("SIZE");
}

CLI::Option* add_segment(CLI::App& command, const std::string& name, std::string& value,
                         const std::string& help) {
  const auto take = [&value](const std::string& text) {
    SegmentName::parse(text);
    value = text;
  };
  return add_value(command, name, help, take)->type_name("");
}

void add_memory(CLI::App& command, std::string& value, const std::string& help) {
  add_value(command, "--memory", help + " [host]", [&value](const std::string& text) {
    const std::string_view prefix = "cuda:";
    const bool numbered =
        text.starts_with(prefix) && parse_number<std::uint16_t>(text.substr(prefix.size()));
    if (text != "host" && text != "cuda" && !numbered) {
      throw UsageError(fmt::format("'{}' is not host, cuda or cuda:N", text));
    }
    value = text;
  })->type_name("host|cuda[:N]");
}

void add_transport(CLI::App& command, EngineOptions& engine) {
  std::vector<std::string> names;
  for (const auto& transport : builtin_transports()) names.emplace_back(transport->name());
  add_value(command, "--transport", "Use this transport, not the best that works",
            [&engine](const std::string& name) { engine.transports = {name}; })
      ->check(CLI::IsMember(names));
}

/// The flag is only declared here. `asks_for_json` reads it.
void add_json(CLI::App& command) {
  command.add_flag("--json")
      ->description("Print the result, or the error, as one JSON object")
      ->disable_flag_override();
}

Action declare_info(CLI::App& command) {
  auto settings = std::make_shared<InfoSettings>();
  add_segment(command, "SEGMENT", settings->segment, "A path, block:///dev/name or volume:///path")
      ->required();
  add_transport(command, settings->engine);
  return [settings] { return info(*settings); };
}

Action declare_copy(CLI::App& command) {
  auto settings = std::make_shared<CopySettings>();
  add_segment(command, "FROM", settings->from, "The segment to read")->required();
  add_segment(command, "TO", settings->to, "The file to make, or the device to write")->required();
  command.add_flag("--verify", settings->verify, "Read the copy back and compare its CRC32C");
  command.add_flag("--overwrite", settings->overwrite,
                   "Replace a file that is not empty, or write over a signature on a device");
  add_memory(command, settings->memory, "The memory that the data passes through");
  add_transport(command, settings->engine);
  return [settings] { return copy(*settings); };
}

Action declare_bench(CLI::App& command) {
  constexpr unsigned kMaxDepth = 1U << 20;
  auto settings = std::make_shared<BenchSettings>();
  auto* segment =
      add_segment(command, "SEGMENT", settings->segment, "What to measure [a temporary file]");
  command.add_option("--op", settings->op, "The direction [read]")
      ->check(CLI::IsMember(std::vector<std::string>{"read", "write"}));
  add_size(command, "--size", settings->size, "The size of one request [4k]");
  add_number(command, "--depth", settings->depth, 1U, kMaxDepth,
             "Requests in flight for each thread [64]");
  add_number(command, "--batch", settings->batch, 1U, kMaxDepth,
             "Requests in each batch [a quarter of the depth]");
  add_number(command, "--threads", settings->threads, 1U, 256U, "Threads that submit [1]");
  add_number(command, "--seconds", settings->seconds, 0.001, 86400.0, "How long to measure [2]");
  add_memory(command, settings->memory, "Where the buffer is");
  add_value(command, "--cache", "Use of the page cache [bypass]", [settings](const auto& text) {
    parse_cache(text);
    settings->cache = text;
  })->type_name("auto|bypass|use");
  command.add_flag("--no-register", settings->no_register, "Do not register the buffer");
  add_size(command, "--file-size", settings->file_size, "The size of the temporary file [256M]")
      ->excludes(segment);
  command.add_option("--dir", settings->dir, "The folder for the temporary file [one on a disk]")
      ->excludes(segment);
  command.add_flag("--verify", settings->verify, "Compare bytes after the timed part");
  command.add_flag("--overwrite", settings->overwrite,
                   "Allow --op write to destroy SEGMENT's data");
  add_transport(command, settings->engine);
  return [settings] { return bench(*settings); };
}

Action declare_volume(CLI::App& group) {
  auto settings = std::make_shared<VolumeSettings>();
  group.require_subcommand(1);
  CLI::App& command = *group.add_subcommand("create", "Write a volume's descriptor");
  command.add_option("FILE", settings->file, "The descriptor to write")->required();
  command.add_option("SEGMENT", settings->members, "The files and devices, in order")->required();
  add_size(command, "--stripe", settings->options.stripe,
           "Stripe the members, and do not join them");
  command.add_flag("--overwrite", settings->options.overwrite, "Replace a descriptor");
  add_json(command);
  return [settings] { return volume_create(*settings); };
}

Action declare_doctor(CLI::App& /*command*/) { return doctor; }

struct Command {
  const char* name;
  const char* help;
  Action (*declare)(CLI::App&);
};

constexpr std::array kCommands{
    Command{"info", "Show a segment's size, alignment, users, contents and route", declare_info},
    Command{"copy", "Copy one segment to another", declare_copy},
    Command{"bench", "Measure transfers at random offsets", declare_bench},
    Command{"volume", "Make one segment of several files or devices", declare_volume},
    Command{"doctor", "Say which transports and platforms work here, and why", declare_doctor},
};

/// What the command line asks for.
Action parse(int argc, const char* const* argv) {
  CLI::App app("Moves data between GPU or host memory and files or block devices.", "headrace");
  app.set_version_flag("--version", "", "Print the version");
  app.require_subcommand(0, 1);
  add_json(app);

  Action chosen;
  for (const Command& entry : kCommands) {
    CLI::App& command = *app.add_subcommand(entry.name, entry.help);
    command.callback([&chosen, action = entry.declare(command)] { chosen = action; });
    add_json(command);
  }
  try {
    app.parse(argc, argv);
    if (!chosen) throw CLI::RequiredError("A command");
    return chosen;
  } catch (const CLI::CallForHelp&) {
    return [help = app.help()] { return Report{{{"help", help}}, help}; };
  } catch (const CLI::CallForVersion&) {
    return [number = std::string(version())] {
      return Report{{{"version", number}}, fmt::format("headrace {}\n", number)};
    };
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see --help", error.what()));
  }
}

/// Read apart from the grammar, so that a line that does not parse gets its error as JSON too.
bool asks_for_json(std::span<const char* const> arguments) {
  const auto options_end = std::find(arguments.begin(), arguments.end(), std::string_view("--"));
  return std::find(arguments.begin(), options_end, std::string_view("--json")) != options_end;
}

}  // namespace

int run(int argc, const char* const* argv) {
  // A limit on file size then gives an error that can be reported, not a core dump.
  std::signal(SIGXFSZ, SIG_IGN);
  // cuFile would leave a log in the working folder. No other thread has started yet.
  ::setenv("CUFILE_LOGFILE_PATH", "/dev/null", 0);  // NOLINT(concurrency-mt-unsafe)
  const bool json = asks_for_json({argv, argv + argc});
  try {
    print_report(parse(argc, argv)(), json);
    return 0;
  } catch (const UsageError& error) {
    print_error(error, json);
    return kWrongUsage;
  } catch (const Error& error) {
    print_error(error, json);
  } catch (const std::bad_alloc&) {
    print_error(Error(Code::no_space, "out of memory"), json);
  } catch (const std::exception& error) {
    print_error(Error(Code::io, error.what()), json);
  }
  return kFailure;
}

}  // namespace headrace::cli
