"""The settings in force, and finding the config file."""
