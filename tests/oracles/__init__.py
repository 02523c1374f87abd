"""Independent answers that the tests and the benchmarks compare the library with."""
