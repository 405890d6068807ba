"""Figures, as ratios of whole processes measured side by side. Run them with `python -m benchmarks`."""
