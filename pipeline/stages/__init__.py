"""The Beam transforms, and the element that moves between them."""
