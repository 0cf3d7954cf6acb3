"""SAEsurv-net and its variants: each step beside its network."""
