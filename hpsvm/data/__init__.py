"""From files to rows, labels, splits and preprocessing."""
