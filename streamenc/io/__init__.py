"""Input and output: dataframes, and a reader and a writer for each file format."""
