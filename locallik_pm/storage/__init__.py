"""What users keep: files, pickles, and their migrations."""
