"""What is to be fitted: the rows, and each predictor as a sum of terms."""
