"""Components on plain artifacts. Their bodies call `fedloom.plain`."""
