"""Stands in for SGLang's compiled kernels, which it imports on a CPU too but does not call there."""
