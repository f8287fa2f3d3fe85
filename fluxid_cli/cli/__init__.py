"""The command line: argument parsing, progress display and printed summaries."""
