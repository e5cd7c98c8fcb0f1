"""The layers' hot paths as compiled loops for a CPU, each with its backward pass written out.

A step of a small model is thousands of short tensor operations, and their overhead is most of its
time. Each function here equals the plain torch form beside its caller, which a GPU runs.
"""
