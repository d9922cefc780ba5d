"""What several layers need: errors, safe files, progress, devices and pretrained weights."""
