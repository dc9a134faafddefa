"""Results to figures, HTML, Markdown and diffs."""
