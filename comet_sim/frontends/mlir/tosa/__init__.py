"""A TOSA model, with the linalg, math and tensor operations that real files mix in."""
