"""The models that SMO solves: LIBSVM's five."""
