"""From a scene and its ground truth to rows."""
