"""Training one model on loaded examples: its options, losses, optimisers, step and loop."""
