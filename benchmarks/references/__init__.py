"""Programs that do the same jobs without meshbandit, for the benchmarks to compare with."""
