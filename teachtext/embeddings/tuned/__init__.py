"""tune-text: a GPT-2 that is tuned on a dataset's captions, and then frozen."""
