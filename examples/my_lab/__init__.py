"""Components for teachtext that live in a package of their own."""
