"""One table into the files of several sites."""
