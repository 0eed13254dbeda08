#include "cli/run.hpp"

int main(int argc, char** argv) { return headrace::cli::run(argc, argv); }
