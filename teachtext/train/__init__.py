"""Stage two: models, losses, training, distillation and metrics, from the cache alone."""
