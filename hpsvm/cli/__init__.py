"""The commands, one to a file. Nothing outside this package prints."""
