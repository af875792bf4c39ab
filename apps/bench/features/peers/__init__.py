"""The peers of the commands. Each is timed as a whole process, so it imports only what it needs."""
