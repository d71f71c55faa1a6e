"""What the commands and `hpsvm.run` do, one to a file, and what they share."""
