"""Programs that do the same exchanges without meshbandit, for the benchmarks to compare with."""
