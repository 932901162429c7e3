"""The commands that set up and maintain an installation."""
