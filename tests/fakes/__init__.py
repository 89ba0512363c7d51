"""One small fake of each service, on loopback. The tests and the benchmarks share them."""
