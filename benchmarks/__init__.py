"""Speed beside a baseline, as ratios from one run. Run each as `python -m benchmarks.NAME`."""
