"""The table of `scripts/bench features`. Each subject has a file, and a C++ file too if it times the library."""
