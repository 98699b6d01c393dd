"""From the arguments that users give to a validated problem."""
