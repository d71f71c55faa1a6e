"""hpsvm against LIBSVM and a slow solver of our own, on seeded awkward data."""
