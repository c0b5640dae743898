"""What each command does. Only this package knows the order of the stages."""
