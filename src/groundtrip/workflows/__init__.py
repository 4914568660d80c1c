"""The stages as they run on files and folders, and their chains."""
