"""Array helpers, statuses, messages, options and tasks."""
