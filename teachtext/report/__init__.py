"""One self-contained HTML file on some runs: their results, their curves, and what their teachers changed."""
