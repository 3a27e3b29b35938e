"""Networks with their weights: our file format, the bundled files, and other people's files."""
