"""Plain float64 versions of our algorithms, for the tests and the benchmark to compare with."""
