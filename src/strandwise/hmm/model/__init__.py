"""Domain data: the profile HMM, its priors, and the arrays that the kernels take."""
