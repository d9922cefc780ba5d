"""Folders of videos and caption files, made into one Dataset type."""
