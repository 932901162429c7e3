"""The output files, and the labels and templates that the CLI, the console and the report share."""
