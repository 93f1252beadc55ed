"""The parts of the benchmarks. Each measurement runs in a process of its own."""
