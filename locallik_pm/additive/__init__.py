"""Predictors that are sums of linear terms and of local terms in different columns."""
